"""What a node makes of its readings of the clocks."""

import pytest

from dueline.rules.cluster.clock_history import ClockHistory, pruning_time, record_time
from dueline.rules.cluster.clocks import Reading, judge_clocks

EPOCH = 1_900_000_000.0
DAY = 86_400


def read(state, steady_time, *, wall=0.0, store=0.0, seconds=0.0):
    """Each clock is out by that much. The store is read at once, and its answer takes `seconds`."""
    ended = steady_time + seconds
    return judge_clocks(state, Reading(steady_time, EPOCH + steady_time + store, EPOCH + ended + wall, ended))


@pytest.mark.parametrize(("wall", "acting"), [(1.5, 0), (-1.5, -1.5), (30, 0), (-30, 0)])
def test_the_actors_time_is_never_ahead_of_the_stores(wall, acting):
    assert read(None, 0, wall=wall).acting_offset - EPOCH == acting


def test_a_clock_that_has_come_back_leaves_the_actors_time_no_later_than_before():
    state = read(read(None, 0), 1, wall=DAY, store=DAY)
    assert read(read(state, 2), 10).acting_offset == EPOCH


def test_a_slow_answer_is_neither_a_skew_nor_a_jump():
    state = read(read(None, 0, seconds=8), 10, seconds=20)
    assert (state.fault, state.acting_offset) == (None, EPOCH)


def test_a_slow_answer_does_not_let_a_start_leave_early():
    state = read(read(None, 0, wall=1), 10, wall=1, seconds=5)
    assert state.acting_offset - EPOCH == pytest.approx(0, abs=0.003)


def test_a_node_at_the_limit_does_not_come_and_go():
    state, doubts = None, []
    for time, wall in enumerate([1.9, 2.1, 1.9, 2.1, 1.4, 1.9]):
        state = read(state, time, wall=wall)
        doubts.append(state.fault is not None)
    assert doubts == [False, True, True, True, False, False]


def test_the_actors_time_does_not_follow_a_jump_until_it_has_lasted():
    state = read(read(None, 0), 1, wall=DAY, store=DAY)
    # A second jump starts the wait again.
    for time in (50, 109):
        state = read(state, time, wall=2 * DAY, store=2 * DAY)
        assert state.acting_offset == EPOCH
    state = read(state, 110, wall=2 * DAY, store=2 * DAY)
    assert (state.fault, state.acting_offset) == (None, EPOCH + 2 * DAY)


def test_a_jump_of_the_store_alone_is_never_acted_on():
    state = read(read(read(None, 0), 1, store=DAY), 500, store=DAY)
    assert (state.fault, state.acting_offset) == ("the node's clock is 1 d behind the store's", EPOCH)


def test_pruning_does_not_run_ahead_of_the_recorded_time():
    assert pruning_time(ClockHistory(EPOCH, EPOCH), EPOCH + 400 * DAY) == EPOCH + 60


def test_a_leap_of_years_is_in_doubt_for_seven_days():
    now = EPOCH + 1_000 * DAY
    history = record_time(ClockHistory(EPOCH, EPOCH), now, 1)
    while pruning_time(history, now) < now:
        now += 60
        history = record_time(history, now, 1)
    assert now == EPOCH + 1_007 * DAY


def test_the_history_stays_small_and_keeps_its_largest_leap():
    history = record_time(ClockHistory(EPOCH, EPOCH), EPOCH + 1_000 * DAY, 1)
    for _ in range(300):
        history = record_time(history, history.time + 100, 1)
    assert (len(history.leaps), history.leaps[0].seconds) == (100, 1_000 * DAY)
