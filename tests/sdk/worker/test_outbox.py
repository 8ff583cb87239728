import asyncio

import pytest

from dueline.broker.amqp.session import AmqpTransport
from dueline.sdk.connection import Connection, Trouble
from dueline.sdk.worker.outbox import Outbox


@pytest.mark.timeout(60)
def test_a_completion_that_meets_an_ended_connection_is_kept_and_does_not_hog_the_loop(broker_url):
    async def send_after_the_end():
        connection = Connection(await AmqpTransport(broker_url).connect("test"), "replies")
        await connection.session.close()
        await connection.ended
        outbox = Outbox("worker", lambda: None)
        outbox.complete(("default/job@1", 1), {"type": "completed"})
        await outbox.send_through(connection, Trouble())
        return list(outbox.unconfirmed)

    assert asyncio.run(send_after_the_end()) == [("default/job@1", 1)]
