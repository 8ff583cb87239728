import contextvars
import threading
from queue import SimpleQueue

from dueline.sdk.worker import threads
from tests.sdk.helpers import PATIENCE_SECONDS


def test_no_call_waits_for_another_even_as_idle_threads_expire(monkeypatch):
    monkeypatch.setattr(threads, "_IDLE_SECONDS", 0.0001)
    for count in (1, 5, 2, 20, 3) * 20:
        together = threading.Barrier(count + 1, timeout=PATIENCE_SECONDS)
        for _ in range(count):
            threads.run_on_thread(together.wait, "call")
        together.wait()


def test_a_thread_is_used_again_without_the_context_of_its_last_call():
    variable, seen = contextvars.ContextVar("variable", default=None), SimpleQueue()

    def call():
        seen.put((threading.current_thread(), variable.get()))
        variable.set("left behind")

    calls = []
    for _ in range(200):
        threads.run_on_thread(call, "call")
        calls.append(seen.get(timeout=PATIENCE_SECONDS))
    used, values = map(set, zip(*calls, strict=True))
    assert len(used) < 200 and values == {None}
