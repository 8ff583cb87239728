"""The tests' client stands for any program that knows only the protocol."""

import subprocess
import sys
from pathlib import Path


def test_it_imports_nothing_of_duelines():
    program = "import sys, tests.support.plain_client; print(*sys.modules)"
    root = Path(__file__).parents[3]
    output = subprocess.check_output([sys.executable, "-c", program], cwd=root, text=True)
    packages = {module.partition(".")[0] for module in output.split()}
    # From the checkout, a product folder can also be imported under its bare name.
    folders = {marker.parent.name for marker in root.glob("*/py.typed")}
    assert "pika" in packages and "messages" in folders
    assert not packages & {"dueline", *folders}


def test_it_puts_a_schedule_claims_its_start_and_completes_it(client):
    client.put("report", every="1s", remaining_actions=1)
    start = client.starts().take(schedule="report")
    assert client.claim(start, "mine")
    client.complete(start, result={"rows": 3})
    run = client.run(start)
    assert (run["state"], run["result"]) == ("succeeded", {"rows": 3})
