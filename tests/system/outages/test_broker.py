"""RabbitMQ restarts, hangs, or stops taking publishes."""

import pytest

from tests.system.outages.helpers import SHARES_THE_SITE, await_no_shards, frozen, killed

pytestmark = SHARES_THE_SITE

# For each alarm: the command that sets its limit, a limit that raises it, and one that clears it.
ALARMS = {
    "memory": ("set_vm_memory_high_watermark", "0.0001", "0.6"),
    "disk": ("set_disk_free_limit", "1000000GB", "50MB"),
}


def test_the_broker_is_killed_and_restarts(site):
    site.broker.save_declarations()
    with killed(site.broker):
        site.node.await_unready("cannot connect to the broker")
        assert site.node.get("/healthz")[0] == 200
        assert site.node.metric("dueline_shards_owned") == 0
    site.assert_recovers()


def test_the_broker_hangs(site):
    with frozen(site.broker):
        site.node.await_unready("confirms no publishes", "fell silent")
        await_no_shards(site.node)
        site.node.await_unready("the broker")
    site.assert_recovers()


@pytest.mark.parametrize("alarm", ALARMS)
def test_the_broker_raises_an_alarm(site, alarm):
    command, raising, clearing = ALARMS[alarm]
    site.broker.ctl(command, raising)
    try:
        site.node.await_unready("memory or disk alarm")
        assert site.node.get("/healthz")[0] == 200
    finally:
        site.broker.ctl(command, clearing)
    site.assert_recovers()
