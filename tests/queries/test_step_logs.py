"""The logs of a run that has steps."""

import pytest

from dueline.rules.logs.reading import FIRST_CHUNK_SECONDS
from tests.queries.test_logs import Reader, chunk, deliver, writer  # noqa: F401
from tests.rules.steps.helpers import begin, finish, start_of

# ruff: noqa: F811


@pytest.fixture
def work(world, deliver):
    begin(world, {"last": {"after": "quiet"}, "first": {}, "quiet": {"after": "first"}})

    def work(step, text, **fields):
        if text:
            deliver(chunk(start_of(world, step).run_id, 0, text, end=True))
        finish(world, step, **fields)

    return work


def test_a_runs_log_is_that_of_its_steps_in_their_order(world, work):
    follower = Reader(world, "job", follow=True)
    assert follower.read() == ""
    work("first", "one\n")
    work("quiet", "")
    assert (follower.read(), follower.page.complete) == ("one\n", False)
    work("last", "three\n")
    world.advance(FIRST_CHUNK_SECONDS)
    assert (follower.read(), follower.page.step, follower.page.complete) == ("three\n", "last", True)
    assert Reader(world, "job").read() == "one\nthree\n"
    assert Reader(world, "job", step="first").read() == "one\n"
    assert Reader(world, run_id=start_of(world, "last").run_id).read() == "three\n"
    assert world.command("why").has_log


def test_the_end_of_a_runs_log_is_that_of_the_step_that_failed(world, work):
    work("first", "broken\n", status="failed")
    assert Reader(world, "job", last_bytes=100).read() == "broken\n"


@pytest.mark.parametrize(
    ("fields", "problem"),
    [({"step": "frist"}, 'did you mean "first"?'), ({"try_number": 1}, "try_number: applies to one step")],
)
def test_a_step_that_is_unknown_or_not_named_is_refused(world, work, fields, problem):
    assert problem in world.request({"type": "read_log", "schedule": "job", **fields}).error.message
