"""Builds the `dueline` command, and says which module holds each subcommand."""

import re
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

# In the order of --help.
_COMMANDS = {
    "dev": "dev:dev",
    "serve": "serve:serve",
    "worker": "worker:worker",
    "preview": "preview:preview",
    "check": "check:check",
    "simulate": "simulate:simulate",
    "apply": "apply:apply",
    "export": "export:export",
    "import": "import_schedules:app",
    "list": "list_describe_runs:list_schedules",
    "describe": "list_describe_runs:describe",
    "graph": "graph:graph",
    "runs": "list_describe_runs:runs",
    "why": "why:why",
    "logs": "logs:logs",
    "history": "history:history",
    "doctor": "doctor:doctor",
    "pause": "pause_resume_delete:pause",
    "resume": "pause_resume_delete:resume",
    "delete": "pause_resume_delete:delete",
    "trigger": "trigger_and_cancel:trigger",
    "backfill": "backfill:backfill",
    "rerun": "rerun_and_skip:rerun",
    "skip": "rerun_and_skip:skip",
    "cancel": "trigger_and_cancel:cancel",
    "pool": "pool:app",
    "window": "window:app",
    "ping": "ping_and_step:ping",
    "step": "ping_and_step:step",
    "notify": "notify:notify",
    "sla": "sla:app",
    "token": "tokens_and_users:token_app",
    "user": "tokens_and_users:user_app",
    "shards": "shards:shards",
    "recover": "recover:recover",
    "dead": "dead:app",
}


# Up to the last @, since a password that is not percent-encoded may hold anything.
_CREDENTIALS = re.compile(r"(?<=://).*@|(?<=password=)\S+", re.DOTALL)


class _RedactingGroup(TyperGroup):
    """Keeps passwords out of usage errors, which quote an argument that is in the wrong place."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            # Known by its shape: which module has the class depends on Typer's version.
            if isinstance(message := vars(error).get("message"), str) and hasattr(error, "format_message"):
                vars(error)["message"] = _CREDENTIALS.sub("***", message)
            raise


def load_app(wanted: str | None = None) -> typer.Typer:
    """Returns the app with only the wanted subcommand, if there is one: all take a second to load."""
    app = typer.Typer(
        cls=_RedactingGroup, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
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
