"""One queue answers nothing, as when it has no leader, while the rest of the broker works."""

import asyncio
import contextlib

from dueline.broker import topology
from dueline.broker.amqp.session import AmqpTransport
from tests.broker.helpers import connected, outcomes, to
from tests.support.plain_client import PlainClient
from tests.system.outages.helpers import SHARES_THE_SITE

pytestmark = SHARES_THE_SITE


@contextlib.contextmanager
def silent(broker, *queues):
    names = ", ".join(f"'%2F_{queue}'" for queue in queues)
    broker.ctl("eval", f"[sys:suspend(Name) || Name <- [{names}]].")
    try:
        yield
    finally:
        broker.ctl("eval", f"[sys:resume(Name) || Name <- [{names}]].")


def test_a_flood_for_a_silent_queue_holds_up_no_other_publish(site):
    async def publish():
        async with connected(AmqpTransport(site.broker.url), "silent", "sound") as session:
            with silent(site.broker, "silent"):
                flood = asyncio.create_task(outcomes(session, to("silent", *[b"x"] * 2_000), 60))
                for _ in range(20):
                    assert await outcomes(session, to("sound", b"x")) == ["confirmed"]
                assert not flood.done()
            assert set(await flood) == {"confirmed"}

    asyncio.run(publish())


def test_starts_commands_and_alarms_go_on_beside_silent_queues(site):
    reconnects = site.node.metric("dueline_reconnects_total")
    with PlainClient(site.broker.url) as client:

        def command(kind, name, **fields):
            # In a namespace of its own, which the audit of the site's load leaves alone.
            return client.command(kind, name, namespace="silent", **fields)

        for name in ("stuck", "free"):
            command("put_schedule", name, definition={"queue": name})
        starts, alerts = client.starts("free"), client.listen(topology.ALERTS_QUEUE)
        watched = {"every": "1s", "protocol": "watch", "sla": {"expected_end_time": "+1s"}}
        with silent(site.broker, topology.work_queue("stuck"), topology.RECENT_QUEUE):
            command("trigger", "stuck")
            command("put_schedule", "watched", definition=watched)
            run_id = command("trigger", "free")["run_id"]
            assert starts.take()["run_id"] == run_id
            alerts.take(type="SLA_ALARM", schedule="watched")
            site.node.await_ready()
        for name in ("stuck", "free", "watched"):
            command("delete_schedule", name)
    assert site.node.metric("dueline_reconnects_total") == reconnects
    site.assert_recovers()
