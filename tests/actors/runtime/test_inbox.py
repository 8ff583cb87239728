"""An inbox keeps its order, and holds a bounded number of bytes."""

import os
import tempfile

from dueline.actors.runtime.handler import ShardLost
from dueline.actors.runtime.inbox import Inbox
from dueline.broker.transport import Delivery

MEBIBYTE = 1024 * 1024


def filled(count):
    inbox = Inbox()
    for tag in range(count):
        inbox.append(Delivery(f"queue{tag % 2}", bytes([tag]) * MEBIBYTE, None, tag, type="kept"))
    return inbox


def test_bodies_past_the_limit_come_back_whole_and_in_order():
    inbox = filled(40)
    inbox.append(ShardLost(3))
    assert inbox.bytes_in_memory == 17 * MEBIBYTE
    for tag in range(40):
        delivery = inbox.popleft()
        assert (delivery.tag, delivery.type, delivery.body) == (tag, "kept", bytes([tag]) * MEBIBYTE)
    assert (inbox.popleft(), len(inbox), inbox.bytes_in_memory) == (ShardLost(3), 0, 0)


def test_removing_one_queue_s_deliveries_leaves_the_others_whole():
    inbox = filled(40)
    inbox.remove(lambda entry: entry.queue == "queue0")
    assert [inbox.popleft().body[-1] for _ in range(20)] == list(range(1, 40, 2))
    assert inbox.bytes_in_memory == 0


def test_a_full_disk_loses_nothing(monkeypatch):
    def refuse(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr("dueline.actors.runtime.inbox.os.pwrite", refuse)
    inbox = filled(20)
    assert [len(inbox.popleft().body) for _ in range(20)] == [MEBIBYTE] * 20


def test_a_backlog_that_never_ends_does_not_fill_the_disk(monkeypatch):
    files, make = [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **how: files.append(make(**how)) or files[-1])
    inbox = filled(30)
    for tag in range(30, 256):
        inbox.append(Delivery("queue", bytes([tag]) * MEBIBYTE, None, tag))
        assert inbox.popleft().body == bytes([tag - 30]) * MEBIBYTE
        assert sum(os.fstat(file.fileno()).st_size for file in files if not file.closed) < 80 * MEBIBYTE
    inbox.remove(lambda _: True)
    assert all(file.closed for file in files)
