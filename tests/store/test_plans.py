"""The cost of what a node does all the time must not grow with the history."""

import pytest

from dueline.store.statements import statements

pytestmark = pytest.mark.usefixtures("store")


@pytest.mark.parametrize(
    "statement",
    [
        *("fences", "schedule", "definition", "cursor", "cursors_due", "reply", "remove_labels"),
        *("schedules_to_wake", "first_schedule_wake_time", "runs_to_wake", "first_run_wake_time"),
        *("run", "active_runs", "other_runs", "runs_dropped_since", "times_not_to_repeat"),
        *("open_runs_in_state", "count_open_runs", "oldest_sent_time", "unsent_notices", "remove_notices"),
        *("remove_dirty_marks", "remove_runs", "remove_later_runs", "remove_later_tallies"),
        *("statuses_of_keys", "keys_before", "keys_after", "first_key_from"),
    ],
)
def test_a_hot_statement_uses_an_index(place, statement):
    assert place.unindexed_steps(statement) == []


@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
@pytest.mark.parametrize("statement", ["advance_schedules", "set_schedule_records"])
def test_an_update_of_many_schedules_finds_each_by_its_key(place, statement):
    assert "SEARCH schedules USING PRIMARY KEY (key=?)" in place.plan(statement)


@pytest.mark.parametrize("place", ["postgres"], indirect=True)
@pytest.mark.parametrize("statement", ["advance_schedules", "set_schedule_records"])
def test_an_update_of_many_schedules_does_not_read_all_the_others(place, statement):
    place.execute(
        "INSERT INTO schedules SELECT 'default/' || n, 0, 'active', 1, 1, 1, n, NULL, NULL, '' "
        "FROM generate_series(1, 10000) AS n; ANALYZE schedules"
    )
    others = "1, 1.0, " * (statement == "advance_schedules")
    rows = ", ".join(f"('default/{n}', {others}''::bytea)" for n in range(800))
    plan = str(place.execute("EXPLAIN " + statements("postgres")[statement].format(rows=rows)))
    assert "Index Cond" in plan and "Seq Scan" not in plan


# PostgreSQL chooses between the two indexes by its statistics, and an empty table has none.
@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
@pytest.mark.parametrize("statement", ["runs_dropped_since", "times_not_to_repeat", "remove_later_runs"])
def test_one_schedule_s_history_is_read_without_the_others(place, statement):
    assert "runs_by_schedule" in str(place.plan(statement))


def test_a_page_of_one_schedule_s_runs_needs_no_sort(place):
    assert place.unindexed_steps("list_runs", "key = {}") == []


def test_a_statement_without_an_index_would_be_noticed(place):
    assert place.unindexed_steps("list_runs", "state = {}") != []
