"""Whoever starts background work learns of its end: by waiting for it, or else by being told."""

import threading

from dueline.actors.runtime.background import BackgroundThreads

PATIENCE_SECONDS = 60


def test_work_that_outlasts_the_wait_is_reported():
    for wait_seconds in (0.0, 0.001):
        may_end, reported = threading.Event(), threading.Event()
        BackgroundThreads(reported.set).run("reports", may_end.wait, wait_seconds)
        assert not reported.is_set()
        may_end.set()
        assert reported.wait(PATIENCE_SECONDS)


def test_work_that_ends_within_the_wait_has_its_result_on_return():
    results = []
    BackgroundThreads().run(
        "reports", lambda: results.append(threading.current_thread().name), PATIENCE_SECONDS
    )
    assert results == ["reports"]
