"""Runs the commands of docs/backup.md, as they stand there."""

import os
import re
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.node import NodeProcess
from tests.support.plain_client import PlainClient
from tests.support.postgres import find_postgres
from tests.system.end_to_end.helpers import due_times, fresh_start, runs_in

PAGE = Path(__file__).parents[3] / "docs" / "backup.md"


def follow(heading, folder, **variables):
    commands = re.search(rf"^## {heading}\n.*?```sh\n(.*?)```", PAGE.read_text(), re.MULTILINE | re.DOTALL)[1]
    path = os.pathsep.join([str(Path(sys.executable).parent), str(find_postgres()), os.environ["PATH"]])
    environment = {**os.environ, "PATH": path, **variables}
    subprocess.run(["sh", "-ec", commands], cwd=folder, env=environment, check=True)


@pytest.mark.parametrize("kind", ["SQLite", "PostgreSQL"])
def test_a_restored_store_repeats_no_finished_work_and_records_the_gap(kind, request, broker_url, tmp_path):
    store = request.getfixturevalue("postgres_url") if kind == "PostgreSQL" else None
    with NodeProcess(broker_url, tmp_path, store=store) as node, PlainClient(broker_url) as client:
        client.put("job", every="1s", overlap="allow_all")
        starts = client.work()
        before = runs_in(client, "job", "succeeded")
        follow(f"Back up {kind}", tmp_path, DUELINE_STORE=node.store)
        last = fresh_start(starts, "job")
        client.until(lambda: client.run(last)["state"] == "succeeded")
        finished = client.ledger("job", state="succeeded")
        node.kill()
        lost_at = datetime.fromtimestamp(time.time(), UTC).isoformat()

        if store:
            postgres = request.getfixturevalue("postgres")
            node.store = postgres.url(postgres.create_database())
        follow(f"Restore {kind}", tmp_path, DUELINE_STORE=node.store)
        follow("Recover", tmp_path, DUELINE_STORE=node.store, LOST_AT=lost_at)
        node.start()
        fresh_start(starts, "job")

        assert [len(starts.bodies(run_id=run["run_id"])) for run in finished] == [1] * len(finished)
        assert client.run(before[0])["state"] == "succeeded"
        ledger = client.ledger("job")
        gap = [due for run in ledger if run["reason"] == "recovered" for due in due_times(run)]
        assert last["nominal_time"].timestamp() in gap
        recorded = [due for run in ledger for due in due_times(run)]
        assert recorded == list(range(recorded[0], recorded[-1] + 1))
