import math
from itertools import islice

from dueline.actors.runtime.timer_queue import Timeline


def test_what_is_not_asked_for_keeps_its_place_among_newcomers():
    timeline = Timeline()
    for time, name in [(2, "a"), (2, "b"), (3, "later"), (2, "c")]:
        timeline.add(time, name)
    assert list(islice(timeline.take(2), 1)) == ["a"]
    timeline.add(2, "d")
    timeline.add(1, "earlier")
    assert list(timeline.take(2)) == ["earlier", "b", "c", "d"]
    assert timeline.first_time() == 3
    assert (list(timeline.take(9)), timeline.first_time()) == (["later"], math.inf)
