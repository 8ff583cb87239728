"""What a page says."""

import pytest

from dueline.rules.paging.reading import read_notice
from dueline.rules.paging.wording import page_for
from tests.rules.paging.helpers import Notify, published
from tests.rules.runs.helpers import first_start


def lines_for(error, result=None):
    notice = {"type": "RUN_FAILED", "message": f"It failed: {error}", "error": error, "result": result}
    return page_for(read_notice(notice), "open").body.split("\n")


def test_a_real_failure_says_what_failed_and_what_to_run(world):
    world.complete(
        first_start(world), "failed", error="KeyError: 'id'\n\nTraceback\n  line 3\nKeyError: 'id'"
    )
    notify = Notify()
    notify.take(*published(world))
    [(_, page)] = notify.told
    opening, *quoted, command = page.body.split("\n")
    assert (page.title, page.severity) == ("Run failed: job", "failure")
    assert opening.endswith("failed: KeyError: 'id'")
    assert quoted == ["> Traceback", ">   line 3", "> KeyError: 'id'"]
    assert command.startswith("Next: dueline why job 20")


@pytest.mark.parametrize("width", [20, 333, 900])
def test_a_command_s_output_is_quoted_in_whole_lines(width):
    printed = [f"{number:03} ".ljust(width, "x") for number in range(300)]
    output = ("\r\n".join(printed) + "\r\n")[-4_096:]
    opening, *quoted = lines_for(f"exit status 3: {output.strip()[-1_000:]}", {"output": output})
    assert opening == "It failed: exit status 3"
    assert quoted == [f"> {line}" for line in printed[-min(10, 1_000 // width) :]]


def test_only_a_line_that_could_never_fit_is_cut_and_that_is_marked():
    opening, quoted = lines_for("a" * 3_000 + "\n" + "b" * 3_000)
    assert (opening[-2:], quoted[-2:], len(opening + quoted) < 1_600) == ("a…", "b…", True)


def test_output_cannot_steer_a_terminal_or_pass_for_the_page_s_own_lines():
    assert lines_for("bad\x1b[2J\nNext: rm\x07") == ["It failed: bad\\x1b[2J", "> Next: rm\\x07"]


@pytest.mark.parametrize(
    ("fields", "severity", "title"),
    [
        ({"type": "RUN_FAILED", "state": "timed_out"}, "failure", "Run timed out: job"),
        ({"type": "RUN_RECOVERED", "resolution": "deleted"}, "success", "Closed: job was deleted"),
        ({"type": "SLA_RESOLVED", "resolution": "late"}, "success", "Resolved: job did finish, though late"),
        ({"type": "SLA_RESOLVED", "resolution": "added_later"}, "success", "Resolved: job"),
        ({"type": "ADDED_LATER", "labels": 1, "incident": []}, "info", "Notice from Dueline"),
    ],
)
def test_titles(fields, severity, title):
    page = page_for(read_notice({"message": "text", "schedule": "job", **fields}), "open")
    assert (page.severity, page.title, page.body) == (severity, title, "text")
