"""Private RabbitMQ nodes that a test may kill or freeze, alone or as a cluster."""

import contextlib
import os
import secrets
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

from dueline.broker.transport import BrokerError
from dueline.node.dev.private_rabbitmq import PrivateRabbitMQ
from dueline.node.dev.rabbitmq_config import RabbitMQConfig
from tests.support.rabbitmq import require_installation

_CTL_SECONDS = 60


class FragileBroker(PrivateRabbitMQ):
    def __init__(self, directory, management=False):
        super().__init__(require_installation(), directory, management)
        self._pid = None

    def start(self):
        super().start()
        self._pid = int((self._files.directory / "rabbitmq.pid").read_text())

    def ctl(self, *args):
        """Runs rabbitmqctl against this node, and returns its output."""
        environment = self._files.environment(self._installation, self._started_ports())
        command = [str(self._installation.scripts / "rabbitmqctl"), "--quiet", *args]
        # Only the verb is named in errors: the rest may hold a password.
        label = " ".join(["rabbitmqctl", *args[:1]])
        try:
            done = subprocess.run(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=_CTL_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise BrokerError(f"{label} did not finish in {_CTL_SECONDS} s") from None
        if done.returncode:
            raise BrokerError(f"{label} failed: {(done.stderr or done.stdout).strip()}")
        return done.stdout

    def send_signal(self, number):
        os.kill(self._pid, number)

    def save_declarations(self):
        """A quorum queue that was declared just before a kill may come back without a leader, for good."""
        self.ctl("eval", "[dets:sync(Table) || Table <- dets:all()].")

    def kill(self):
        self.send_signal(signal.SIGKILL)
        self._pid = None
        self.stop()

    def stop(self):
        if self._pid is not None:
            with contextlib.suppress(ProcessLookupError):
                self.send_signal(signal.SIGCONT)
        self._pid = None
        super().stop()

    def __exit__(self, *_):
        # Its data is not wanted again, and a clean stop takes seconds.
        if self._pid is not None:
            self.kill()


class _MemberFiles(RabbitMQConfig):
    def environment(self, installation, ports):
        return super().environment(installation, ports) | {"RABBITMQ_NODENAME": _name_of(self.directory)}


class _Member(FragileBroker):
    def __init__(self, directory, cookie, first=None):
        super().__init__(directory)
        self._files = _MemberFiles(directory)
        self.name = _name_of(directory)
        directory.mkdir(parents=True)
        (directory / ".erlang.cookie").write_text(cookie)
        (directory / ".erlang.cookie").chmod(0o400)
        if first:
            (directory / "rabbitmq-env.conf").write_text(f"export ERL_EPMD_PORT={first._ports.epmd}\n")

    def join(self, first):
        self.ctl("stop_app")
        self.ctl("join_cluster", first.name)
        self.ctl("start_app")


@contextlib.contextmanager
def broker_cluster(directory, size=3):
    """Gives the members. They find each other through the epmd of the first, so that one must stay up."""
    cookie = secrets.token_hex(16)
    with contextlib.ExitStack() as stack:
        first = stack.enter_context(_Member(directory / "member-0", cookie))
        others = [stack.push(_Member(directory / f"member-{n}", cookie, first)) for n in range(1, size)]
        with ThreadPoolExecutor() as pool:
            list(pool.map(_Member.start, others))
        for member in others:
            member.join(first)
        yield [first, *others]


def _name_of(directory):
    return f"{directory.name}@localhost"
