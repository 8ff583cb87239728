"""Notices reach a subscriber of `dueline.notices`, and are kept in `dueline.recent`."""

import time


def test_a_failure_and_the_pause_that_it_causes(guest, name):
    notices = guest.notices()
    guest.put(name, queue=name, pause_on_failure=True)
    guest.command("trigger", name)
    start = guest.starts(name).take()
    guest.complete(start, "failed", error="disk full")

    for inbox in (notices, guest.listen("dueline.recent")):
        guest.until(lambda inbox=inbox: len(inbox.bodies(schedule=name)) == 2)
        by_key = {m.routing_key: m for m in inbox.received if m.body["schedule"] == name}
        failed, paused = by_key["run.failed.default"], by_key["schedule.paused.default"]
        assert failed.properties.content_type == "application/json"
        assert (failed.body["type"], failed.body["run_id"]) == ("RUN_FAILED", start["run_id"])
        assert "disk full" in failed.body["message"]
        assert (paused.body["type"], paused.body["on_failure"]) == ("SCHEDULE_PAUSED", True)


def test_a_miss_is_routed_by_its_namespace(guest, name):
    notices = guest.notices("run.missed.shop")
    definition = {"at": int(time.time()) - 7200}
    for namespace in ("elsewhere", "shop"):
        guest.command("put_schedule", name, namespace=namespace, definition=definition)

    notice = notices.take()
    assert (notice["type"], notice["namespace"], notice["reason"]) == ("RUN_MISSED", "shop", "not_buffered")
    assert guest.listen("dueline.recent").take(run_id=notice["run_id"]) == notice
