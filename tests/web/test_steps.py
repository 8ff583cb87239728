"""A run with steps, through the HTTP API and on the dashboard."""

from urllib.parse import urlencode

import pytest

from tests.sdk.helpers import run_in_state
from tests.support.waiting import until
from tests.web.helpers import fetch, send

pytestmark = pytest.mark.xdist_group("web")


def test_a_runs_page_links_to_its_steps_and_shows_the_log_of_the_one_that_failed(node, client, namespace):
    client.put_schedule("job", {"queue": namespace, "steps": {"<a>": {}, "b": {"after": "<a>"}}})
    run_id = client.trigger("job")
    step_id = until(lambda: client.why(run_id=run_id).steps)["<a>"].run_id
    send(node, {"type": "log", "run_id": step_id, "offset": 0, "text": "its last words"}, inbox="logs")
    send(node, {"type": "completed", "run_id": step_id, "status": "failed"}, inbox="events")
    skipped_id = run_in_state(client, run_id, "failed").steps["b"].run_id
    until(lambda: client.read_log(run_id=run_id, step="<a>").text)

    def page(path, run_id):
        answer = fetch(node, f"{path}?{urlencode({'run_id': run_id})}")
        assert answer.status == 200
        return answer.text

    shown = page("/why", run_id)
    assert "its last words" in shown and "<bdi>&lt;a&gt;</bdi></a>" in shown
    assert "It was skipped, because the step" in page("/why", skipped_id)
    assert "its last words" in page("/log", run_id)
