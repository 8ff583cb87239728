import pytest

from dueline.broker.amqp.session import AmqpTransport
from dueline.broker.memory import MemoryTransport


@pytest.fixture(params=["memory", "amqp"])
def transport(request):
    if request.param == "memory":
        return MemoryTransport()
    return AmqpTransport(request.getfixturevalue("broker_url"))
