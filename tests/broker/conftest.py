import asyncio
import gc
import inspect

import pytest

from dueline.broker.amqp.session import AmqpTransport
from dueline.broker.memory.session import MemoryTransport


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Runs an `async def` test, and fails it if anything was left for the event loop to complain about."""
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    complaints = []

    async def run():
        asyncio.get_running_loop().set_exception_handler(lambda _, context: complaints.append(context))
        async with asyncio.timeout(60):
            await test(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters})

    asyncio.run(run())
    gc.collect(1)
    assert complaints == []
    return True


@pytest.fixture(params=["memory", "amqp"])
def transport(request):
    if request.param == "memory":
        return MemoryTransport()
    return AmqpTransport(request.getfixturevalue("broker_url"))
