"""The cost of what a node does all the time must not grow with the history."""

import pytest

pytestmark = pytest.mark.usefixtures("store")


@pytest.mark.parametrize(
    "statement",
    [
        *("range_id", "schedule", "definition", "cursor", "cursors_due", "reply", "clear_labels"),
        *("schedules_to_wake", "first_schedule_wake_time", "runs_to_wake", "first_run_wake_time"),
        *("run", "line", "runs_beside_line", "runs_dropped_since", "times_not_to_repeat"),
        *("open_runs_in_state", "count_open_runs", "oldest_queued_time", "unsent_notices", "remove_notice"),
    ],
)
def test_a_hot_statement_uses_an_index(place, statement):
    assert place.unindexed_steps(statement) == []


@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
@pytest.mark.parametrize("statement", ["advance_schedule", "set_schedule_record"])
def test_an_update_of_many_schedules_finds_each_by_its_key(place, statement):
    assert "SEARCH schedules USING PRIMARY KEY (key=?)" in place.plan(statement)


# PostgreSQL chooses between the two indexes by its statistics, and an empty table has none.
@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
@pytest.mark.parametrize("statement", ["runs_dropped_since", "times_not_to_repeat"])
def test_one_schedule_s_history_is_read_without_the_others(place, statement):
    assert "runs_by_schedule" in str(place.plan(statement))


def test_a_page_of_one_schedule_s_runs_needs_no_sort(place):
    assert place.unindexed_steps("list_runs", "key = ?") == []


def test_a_statement_without_an_index_would_be_noticed(place):
    assert place.unindexed_steps("list_runs", "state = ?") != []
