"""The `dueline` command, and where each of its commands is."""

from importlib import import_module
from typing import Annotated

import typer

from .usage_errors import DiscreetGroup

# In the order of --help.
_COMMANDS = {
    "dev": "dev:dev",
    "serve": "serve:serve",
    "worker": "worker:worker",
    "preview": "check_and_preview:preview",
    "check": "check_and_preview:check",
    "simulate": "simulate:simulate",
    "apply": "apply:apply",
    "export": "export:export",
    "import": "import_schedules:app",
    "list": "listings:list_schedules",
    "describe": "listings:describe",
    "runs": "listings:runs",
    "why": "why:why",
    "doctor": "doctor:doctor",
    "pause": "pause_resume_delete:pause",
    "resume": "pause_resume_delete:resume",
    "delete": "pause_resume_delete:delete",
    "trigger": "trigger_and_cancel:trigger",
    "backfill": "backfill:backfill",
    "cancel": "trigger_and_cancel:cancel",
    "ping": "ping_and_step:ping",
    "step": "ping_and_step:step",
    "notify": "notify:notify",
    "sla": "sla:app",
    "shards": "shards:shards",
    "recover": "recover:recover",
    "dead": "dead:app",
}


def load_app(wanted: str | None = None) -> typer.Typer:
    """With only the wanted command, if there is one of that name: all of them take a second to load."""
    app = typer.Typer(
        cls=DiscreetGroup, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    app.callback()(_dueline)
    for name in [wanted] if wanted in _COMMANDS else _COMMANDS:
        module, _, attribute = _COMMANDS[name].partition(":")
        command = getattr(import_module(f".subcommands.{module}", __package__), attribute)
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
