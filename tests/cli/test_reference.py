"""docs/cli.md and the settings in docs/operating.md keep in step with the app."""

import re
from pathlib import Path

import typer

from dueline.cli.app import load_app

DOCS = Path(__file__).parents[2] / "docs"
# They read it themselves, since Typer would not start the job if its value were bad.
READ_BY_HAND = {("ping", "--json"), ("ping", "--no-logs"), ("ping", "--only-if-watched"), ("step", "--json")}


def commands(group, prefix=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix}{name} ")
        elif not command.hidden:
            yield prefix + name, {p.opts[0]: p for p in command.params if p.param_type_name == "option"}


COMMANDS = dict(commands(typer.main.get_command(load_app())))


def section(page, heading):
    return (DOCS / page).read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def rows(text):
    lines = (line for line in text.splitlines() if line.startswith("| `"))
    return [[cell.strip().strip("`") for cell in line.strip("|").split("|")] for line in lines]


def flags_in(text):
    return set(re.findall(r"--[a-z][a-z-]*", text))


def test_every_command_is_listed_with_exactly_its_flags():
    listed = {}
    for heading in ("Run", "Offline", "Online", "Roles", "Dead letters"):
        text = section("cli.md", heading)
        shared = flags_in(text.partition("| Command")[0])
        for usage, _, flags in rows(text):
            listed[re.match("[a-z ]+", usage)[0].strip()] = shared | flags_in(flags)
    assert listed == {name: set(options) for name, options in COMMANDS.items()}


def test_every_flag_has_the_variable_that_the_page_says():
    named_otherwise = {
        (name, flag): option.envvar
        for name, options in COMMANDS.items()
        for flag, option in options.items()
        if option.envvar != "DUELINE_" + flag[2:].upper().replace("-", "_")
        and (name, flag) not in READ_BY_HAND
    }
    listed = {(name, flag): variable for name, flag, variable in rows(section("cli.md", "Variables"))}
    assert listed == named_otherwise


def test_every_setting_of_serve_is_listed_with_its_variable_and_default():
    listed = {
        flag: (variable, default) for flag, variable, default, _ in rows(section("operating.md", "Settings"))
    }
    assert listed == {
        flag: (option.envvar, "required" if option.required else option.default or shown_default(option))
        for flag, option in COMMANDS["serve"].items()
    }


def shown_default(option):
    return option.show_default if isinstance(option.show_default, str) else "none"
