"""What is written is what is read."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from dueline.messages.commands import ListRuns, ListSchedules
from dueline.messages.events import Completed
from dueline.messages.internal import Requested
from dueline.rules.runs.effects import Prefetched, TransitionContext
from dueline.rules.runs.generation import generate
from dueline.rules.runs.transition import transition
from dueline.store.shard.rows import ScheduleAdvance, ScheduleRecordChange, ScheduleRow
from tests.store.helpers import KEY, NOW, put_and_trigger, save, write_of


@pytest.mark.parametrize("triggers", [0, 1, 293])
def test_a_schedule_and_its_active_runs_survive_reopening(opened, triggers):
    result = put_and_trigger(triggers=triggers, every=60, overlap="buffer_all", input={"a": [1.5, None]})
    store = opened()
    save(store, result)
    store.close()
    store = opened()
    assert store.schedules.load([KEY, "default/absent"]) == {KEY: result.schedule}
    assert store.ledger.load([*result.runs, "junk"]) == result.runs


def test_timers_are_found_by_shard_and_time(store):
    result = put_and_trigger(every=60)
    shard = save(store, result).shard
    (run,) = result.runs.values()
    assert store.ledger.first_wake_time(shard) == run.wake_time
    assert store.ledger.to_wake(shard, run.wake_time, 10) == [(KEY, run.nominal_time, run.suffix)]
    assert store.ledger.to_wake(shard, run.wake_time - 0.001, 10) == []
    assert [cursor.key for cursor in store.schedules.cursors_due(shard, NOW + 60, 10)] == [KEY]
    assert store.schedules.cursors_due(shard, NOW + 59.999, 10) == []
    other = (shard + 1) % store.shard_count
    assert (store.ledger.first_wake_time(other), store.schedules.cursors_due(other, NOW + 60, 10)) == (
        None,
        [],
    )


def test_every_column_follows_a_schedule_through_its_runs(place, store):
    """Most transitions write only some of the columns."""
    result = put_and_trigger(triggers=0, every=60, end=NOW + 120, jitter=0)
    fence, kinds = save(store, result), set()

    def apply(item, now):
        nonlocal result
        result = transition(result.schedule, [item], Prefetched(), TransitionContext(now, NOW, now))
        write, record = write_of(fence, result), result.schedule.record
        changes = write.changes
        kinds.update(map(type, changes.schedules + changes.schedule_advances + changes.schedule_records))
        assert store.commit([write]) == []
        columns = (
            "status",
            "revision",
            "definition_revision",
            "cursor",
            "next_time",
            "wake_time",
            "idle_since",
        )
        stored = place.execute(f"SELECT {', '.join(columns)} FROM schedules")
        assert stored == [tuple(getattr(record, column) for column in columns)]
        assert store.schedules.load([KEY]) == {KEY: result.schedule}

    for now in (NOW + 60, NOW + 120):
        record = result.schedule.record
        apply(generate(KEY, record.revision, result.schedule.definition, record.cursor, now), now)
        apply(Requested(KEY, Completed(run_id=result.orders[0].run_id, status="succeeded")), now + 1)
    assert result.schedule.record.idle_since == NOW + 121
    assert kinds == {ScheduleRow, ScheduleAdvance, ScheduleRecordChange}


@pytest.mark.parametrize("count", [1, 3, 351])
def test_any_number_of_schedules_is_read_at_once(opened, count):
    store = opened(1)
    transitions = [put_and_trigger(f"default/{n}", triggers=0, every=60 + n % 2) for n in range(count)]
    store.commit([write_of(store.take_shard(0, "test"), *transitions)])
    schedules = {each.schedule.record.key: each.schedule for each in transitions}
    assert store.schedules.load([*schedules, "default/absent"]) == schedules
    found = {cursor.key: definition for cursor, definition in store.schedules.cursors(schedules)}
    assert found == {key: schedule.definition for key, schedule in schedules.items()}


def test_open_runs_are_counted_by_state(store):
    shard = save(store, put_and_trigger(triggers=4, overlap="buffer_one")).shard
    assert store.ledger.count_open(shard) == {"dispatching": 1, "deferred": 1}


def test_a_reply_is_remembered_for_a_day(store):
    result = put_and_trigger(request_id="r")
    save(store, result)
    assert store.schedules.replies([(KEY, "r")], NOW + 86_399) == {(KEY, "r"): result.remembered["r"]}
    assert store.schedules.replies([(KEY, "r")], NOW + 86_401) == {}


def test_a_notice_stays_in_the_outbox_until_it_is_removed(store):
    result = put_and_trigger(paused=True)
    fence = save(store, result)
    unsent = store.outbox.oldest(fence.shard, "invoker", 10)
    assert [stored.notice for stored in unsent] == result.notices != []
    write = write_of(fence)
    write.remove_notices("invoker", unsent)
    store.commit([write])
    assert store.outbox.oldest(fence.shard, "invoker", 10) == []


def test_a_snapshot_does_not_see_another_thread_s_commit(store):
    with ThreadPoolExecutor(1) as other_thread, store.snapshot():
        assert store.schedules.load([KEY]) == {}
        other_thread.submit(save, store, put_and_trigger()).result()
        assert store.schedules.load([KEY]) == {}
    assert list(store.schedules.load([KEY])) == [KEY]


@pytest.mark.parametrize(
    "text",
    [
        "it's",
        '"quoted"; -- x',
        "100%",
        "a_c",
        "a\\b",
        "?",
        "%s",
        "{conditions}",
        "{}",
        "007",
        "1e3",
        "ABC",
        "夜間 🌙",
    ],
)
def test_users_text_stays_text(store, text):
    key = f"default/{text}"
    for lookalike in ("abc", "7", "1000", "1000.0"):
        save(store, put_and_trigger(f"default/{lookalike}", labels={lookalike: lookalike}))
    save(store, put_and_trigger(key, labels={text: text}, request_id=text))
    for filters in ({"schedule": text}, {"labels": {text: text}}):
        (schedule,) = store.listings.schedules(ListSchedules(**filters), [], None, 10)
        assert (schedule.record.key, schedule.definition.labels) == (key, {text: text})
        assert [found for found, _ in store.listings.runs(ListRuns(**filters), [], None, 10)] == [key]
    assert list(store.schedules.replies([(key, text)], NOW)) == [(key, text)]


def test_a_namespace_matches_only_itself(store):
    for namespace in ("a_b", "a-b", "axb", "A_B", "a_b0", "a_b-"):
        save(store, put_and_trigger(f"{namespace}/job"))
    schedules = store.listings.schedules(ListSchedules(namespace="a_b"), [], None, 10)
    assert [schedule.record.key for schedule in schedules] == ["a_b/job"]
    assert [key for key, _ in store.listings.runs(ListRuns(namespace="a_b"), [], None, 10)] == ["a_b/job"]
