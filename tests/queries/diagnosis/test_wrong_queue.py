from tests.queries.diagnosis.helpers import only, why


def test_a_start_stranded_in_the_old_queue_is_named_after_the_queue_is_corrected(world):
    world.put(every=10, queue="biling")
    world.advance_to(15)
    world.put(every=10)
    world.advance_to(25)
    assert why(world, 20).advice[0].startswith('Start a worker for the queue "biling"')
    finding = only(world, "no_consumers", "critical", "workers")
    assert "dueline cancel" in finding.remedy
    world.command("cancel_run", run_id=finding.schedules[0].run_id, terminate=True)
    world.advance_to(60)
    assert len(world.take_starts("default")) == 1
