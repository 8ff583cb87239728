"""An object in a process of its own, so that it shares no interpreter lock with the benchmark."""

import multiprocessing
import os
import signal
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Concatenate, Generic, ParamSpec, Self, TypeVar

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T", covariant=True)


class Remote(Generic[T]):
    """The object is made on entering, and its process is killed on leaving."""

    def __init__(self, make: Callable[[], T]) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, self._far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(make, self._far_end), daemon=True)

    @property
    def pid(self) -> int:
        assert self._process.pid is not None
        return self._process.pid

    def __enter__(self) -> Self:
        self._process.start()
        # With only the child holding that end, its death is an EOFError here instead of a hang.
        self._far_end.close()
        try:
            self.call(id)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def call(self, method: Callable[Concatenate[T, P], R], *args: P.args, **kwargs: P.kwargs) -> R:
        try:
            self._pipe.send((method, args, kwargs))
            result: R = self._pipe.recv()
        except (EOFError, ConnectionError):
            raise RuntimeError("a process of the benchmark failed; its error is above") from None
        return result


def in_background(work: Callable[[], object]) -> None:
    """For a remote object. If the work fails, so does the process: silence would pass for lost runs."""

    def run() -> None:
        try:
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)

    threading.Thread(target=run, daemon=True).start()


def _serve(make: Callable[[], object], pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends it
    try:
        target = make()
        while True:
            method, args, kwargs = pipe.recv()
            pipe.send(method(target, *args, **kwargs))
    except EOFError:
        pass
    except BaseException:
        traceback.print_exc()
    os._exit(1)  # a library's threads must not keep it alive
