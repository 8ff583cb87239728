"""The `dueline` command in this process, for commands that end by themselves and leave logging alone."""

from typer.testing import CliRunner

from dueline.cli.app import load_app


def dueline(*arguments, **options):
    words = [str(each) for each in arguments]
    return CliRunner().invoke(load_app(*words[:1]), words, catch_exceptions=False, **options)
