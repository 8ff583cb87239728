"""The `dueline` command, and where each of its commands is."""

from importlib import import_module
from typing import Annotated

import typer

from .usage_errors import DiscreetGroup

# In the order of --help.
_COMMANDS = {
    "dev": ".nodes.dev:dev",
    "serve": ".nodes.serve:serve",
    "worker": ".tasks.worker:worker",
    "preview": ".files.offline:preview",
    "check": ".files.offline:check",
    "simulate": ".what_if.simulate:simulate",
    "apply": ".managing.apply:apply",
    "export": ".managing.export:export",
    "import": ".importers.app:app",
    "list": ".inspecting.listings:list_schedules",
    "describe": ".inspecting.listings:describe",
    "runs": ".inspecting.listings:runs",
    "why": ".inspecting.why:why",
    "doctor": ".inspecting.doctor:doctor",
    "pause": ".managing.changes:pause",
    "resume": ".managing.changes:resume",
    "delete": ".managing.changes:delete",
    "trigger": ".managing.manual_runs:trigger",
    "backfill": ".managing.backfill:backfill",
    "cancel": ".managing.manual_runs:cancel",
    "ping": ".wrapping.wrappers:ping",
    "step": ".wrapping.wrappers:step",
    "notify": ".alarms.notify:notify",
    "sla": ".inspecting.sla:app",
    "shards": ".inspecting.shards:shards",
    "recover": ".nodes.recover:recover",
    "dead": ".inspecting.dead:app",
}


def load_app(wanted: str | None = None) -> typer.Typer:
    """With only the wanted command, if there is one of that name: all of them take a second to load."""
    app = typer.Typer(
        cls=DiscreetGroup, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    app.callback()(_dueline)
    for name in [wanted] if wanted in _COMMANDS else _COMMANDS:
        module, _, attribute = _COMMANDS[name].partition(":")
        command = getattr(import_module(module, __package__), attribute)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        # Slow to import, and `ping` holds up a job while it loads.
        from importlib.metadata import version

        print(f"dueline {version('dueline')}")
        raise typer.Exit


def _dueline(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """A durable scheduler for RabbitMQ: every due time runs or has a recorded reason."""
