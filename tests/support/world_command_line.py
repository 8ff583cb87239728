"""The real command line and SDK client, talking to a world."""

import shlex
from unittest import mock

from dueline.broker import topology
from dueline.cli.connection import Target
from dueline.sdk.client.endpoint import Endpoint, PendingReply
from tests.support.command_line import dueline
from tests.support.world_clock import DAY

# The command line goes by the machine's clock, and would refuse to backfill a world that is in the future.
IN_THE_PAST = -1_000 * 7 * DAY


class WorldEndpoint(Endpoint):
    def __init__(self, world):
        self._world = world

    async def send(self, request, timeout_seconds):
        sent = self._world.send(topology.COMMANDS, request.body, encoding=request.encoding)
        reply = PendingReply()
        reply.set_result(self._world.reply_message(sent).body)
        return reply

    async def has_listener(self):
        return True

    async def handle_dead_letters(self, request):
        raise NotImplementedError("a world's broker has no way to fetch")

    async def close(self):
        pass


def run_command(world, line):
    """Runs a line such as "dueline why job", split as a shell would."""
    with mock.patch.object(Target, "transport", lambda _: WorldEndpoint(world)):
        return dueline(*shlex.split(line)[1:], env={"DUELINE_NAMESPACE": None})
