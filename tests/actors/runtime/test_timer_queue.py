import math
from itertools import islice

from dueline.actors.runtime.timer_queue import TimerQueue


def test_what_is_not_asked_for_keeps_its_place_among_newcomers():
    timers = TimerQueue()
    for time, name in [(2, "a"), (2, "b"), (3, "later"), (2, "c")]:
        timers.add(time, name)
    assert list(islice(timers.take(2), 1)) == ["a"]
    timers.add(2, "d")
    timers.add(1, "earlier")
    assert list(timers.take(2)) == ["earlier", "b", "c", "d"]
    assert timers.first_time() == 3
    assert (list(timers.take(9)), timers.first_time()) == (["later"], math.inf)
