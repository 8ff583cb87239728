"""`why` and `doctor` on a pipeline: an extract at 100 s, a transform after it, and two reports at 500 s."""

from tests.queries.diagnosis.helpers import doctor, listed, why
from tests.rules.sla.helpers import sla
from tests.rules.sla.test_pipelines import PERIOD, go_to, put_chain, run, with_history


def links(found):
    return [(link.schedule, link.step, link.state) for link in found.chain]


def test_why_gives_the_chain_to_the_failed_extract_with_latest_starts(world):
    begin = with_history(world)
    assert why(world, 500, "report").chain == []
    go_to(world, begin + 100)
    extract = run(world, "extract", status="failed")
    go_to(world, begin + 710)
    found = why(world, begin + 500, "report")
    assert [link.schedule for link in found.chain] == ["report", "transform", "extract"]
    assert (found.chain[-1].run_id, found.chain[-1].state) == (extract.run_id, "failed")
    assert [link.latest_start_time - begin for link in found.chain] == [660, 560, 500]
    assert "The root is extract" in found.explanation
    assert f"dueline rerun {extract.run_id} --downstream" in found.advice[0]
    [breached] = (each for each in doctor(world).findings if each.code == "deadlines_breached")
    assert breached.schedules[0].detail.endswith("the root is extract")


def test_why_gives_the_chain_through_steps(world):
    world.put(every=PERIOD, offset=100, steps={"extract": {}, "load": {"after": ["extract"]}})
    world.put("report", every=PERIOD, offset=100, after=["job"], sla=sla(end="+30s"))
    go_to(world, 110)
    assert links(why(world, 100, "report")) == [
        ("report", None, "deferred"),
        ("job", "load", "deferred"),
        ("job", "extract", "queued"),
    ]
    go_to(world, 150)
    told = why(world, 100, "report").explanation
    assert f'it was held up by the step "extract" of {world.run(100).run_id} (' in told
    assert "~s" not in told


def test_doctor_lists_the_dependants_under_their_root(world):
    put_chain(world, upstream_timeout=30)
    world.put("stock", every=PERIOD, offset=500, after=["transform"], sla=sla(end="+900s"))
    world.advance_to(100)
    run(world, "extract", status="failed")
    go_to(world, 490)
    world.advance_to(540)
    diagnosis = doctor(world)
    assert listed(diagnosis) == [("failing_runs", "warning", "schedule")]
    [root] = diagnosis.findings[0].schedules
    assert (root.schedule, root.dependants) == (
        "extract",
        ["default/report", "default/stock", "default/transform"],
    )
    assert f"`dueline rerun {world.run(100, 'extract').run_id} --downstream`" in diagnosis.findings[0].remedy


def test_doctor_names_a_paused_root_but_no_ordinary_wait(world):
    put_chain(world)
    world.advance_to(100)
    world.claim(world.last_start())
    assert doctor(world).findings == []
    world.complete(world.last_start())
    run(world, "transform")
    go_to(world, 490)
    world.advance_to(500)
    run(world, "report")
    world.command("pause", "extract")
    go_to(world, PERIOD + 90)
    world.advance(20)
    [finding] = doctor(world).findings
    assert (finding.code, finding.schedules[0].schedule) == ("blocked_dependants", "extract")
    assert "is paused" in finding.schedules[0].detail


def test_why_advises_to_rerun_a_failed_upstream_with_its_dependants(world):
    put_chain(world)
    world.advance_to(100)
    extract = run(world, "extract", status="failed")
    assert why(world, 100, "extract").advice[-1].endswith(f"`dueline rerun {extract.run_id} --downstream`")
