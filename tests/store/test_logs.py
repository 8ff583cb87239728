"""The store of logs, on each database."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from dueline.messages.errors import Refusal
from dueline.messages.logs import LogChunk
from dueline.store.database import StoreError
from dueline.store.logs.log_store import MAX_EXECUTIONS, Execution
from dueline.store.opening import open_store
from tests.store.helpers import put_and_trigger, take_shard_of, write_of

ROOMY = 10**9


def append(store, run_id, offset, text, *, now=0.0, limit=ROOMY, start_time=None):
    chunks = {Execution(run_id, 1, start_time): [LogChunk(offset=offset, text=text)]}
    return store.logs.append(chunks, limit, now)


def stored(store, run_id):
    (log,) = store.logs.of_try(run_id, 1)
    return b"".join(segment.data for segment in store.logs.segments(log, 0, ROOMY)[0])


def test_the_middle_is_removed_and_old_logs_go_by_age_and_then_for_space(store):
    for number in range(50):
        total = append(store, "long", 1_000 * number, f"{number:03}\0" * 250, limit=4_000).total_bytes
    assert stored(store, "long") == b"".join(b"%03d\0" % number * 250 for number in (0, 1, 48, 49))
    assert 4_000 < total < 5_000

    for time, run_id in enumerate(["b", "c", "d"], 1):
        append(store, run_id, 0, "x" * 10_000, now=time)
    assert [log.run_id for log in store.logs.prune(0.5, ROOMY)[0]] == ["long"]
    assert [log.run_id for log in store.logs.prune(0.5, 25_000)[0]] == ["b"]
    assert store.logs.prune(0.5, 25_000)[0] == []
    assert (store.logs.has_log("b"), store.logs.has_log("c")) == (False, True)
    assert store.logs.prune(10, ROOMY)[1] == 0
    with store.logs._opened() as database:
        assert not any(database.rows("log_segment_sizes", (log_id, 0, 1)) for log_id in range(1, 5))


def test_the_ledger_commits_while_a_write_of_logs_is_open(store):
    fence = take_shard_of(store)
    with ThreadPoolExecutor(1) as pool, store.logs._writing():
        assert pool.submit(store.commit, [write_of(fence, put_and_trigger())]).result(30) == []


@pytest.mark.parametrize("place", ["postgres"], indirect=True)
def test_nodes_that_take_the_same_chunks_at_once_store_each_byte_once(opened):
    stores, together = [opened() for _ in range(3)], threading.Barrier(3)

    def write(store):
        together.wait()
        for number in range(20):
            append(store, "run", 2 * number, f"{number:02}")

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, stores))
    assert stored(stores[0], "run").decode() == "".join(f"{number:02}" for number in range(20))


@pytest.mark.parametrize("place", ["postgres"], indirect=True)
def test_a_backup_without_the_rows_of_logs_takes_new_ones(place, opened):
    append(opened(), "run", 0, "before")
    place.execute("TRUNCATE log_records, log_segments, log_totals")
    append(restored := opened(), "run", 0, "after")
    assert stored(restored, "run") == b"after"


def test_one_try_has_only_so_many_executions(tmp_path):
    with contextlib.closing(open_store(f"sqlite:///{tmp_path}/a.db")) as store:
        dropped = [
            append(store, "run", 0, "x", start_time=time).dropped for time in range(MAX_EXECUTIONS + 1)
        ]
    assert dropped == [0] * MAX_EXECUTIONS + [1]


def test_a_damaged_file_of_logs_leaves_the_store_usable(tmp_path):
    (tmp_path / "dueline-logs.db").write_text("not a database" * 100)
    with contextlib.closing(open_store(f"sqlite:///{tmp_path}/dueline.db", 4)) as store:
        with pytest.raises(StoreError, match=r"dueline-logs\.db: file is not a database"):
            append(store, "run", 0, "x")
        assert not store.logs.has_log("run")
        assert store.commit([write_of(take_shard_of(store), put_and_trigger())]) == []


@pytest.mark.parametrize(
    ("url", "log_url", "problem"),
    [
        ("sqlite:///a.db", "sqlite:///./a.db", "log store: expected a file other than"),
        ("sqlite:///a.db", "logs.db", "log store: expected sqlite:///PATH"),
        ("postgresql:///unused", "sqlite:///a.db", "log store: expected postgresql://"),
    ],
)
def test_a_place_that_cannot_serve_is_refused_before_anything_is_made(url, log_url, problem, tmp_path):
    with contextlib.chdir(tmp_path), pytest.raises(Refusal, match=problem):
        open_store(url, log_url=log_url)
    assert list(tmp_path.iterdir()) == []
