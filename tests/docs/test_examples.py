"""What holds for every page. Pages whose examples need a server are also run by their feature's tests."""

import ast
import itertools
import json
import re
import shlex

import jsonschema
import pytest
import typer

from dueline.cli.app import load_app
from tests.docs.pages import PAGES, ROOT, anchors, blocks, prose
from tests.support.command_line import dueline

DUELINE = typer.main.get_command(load_app())
# First in its line, or after a prompt, a pipe, a crontab's times or a container's name.
COMMAND_LINE = re.compile(r"(?:^|\$ |\| |\*  |exec \S+ )dueline (.*)", re.MULTILINE)
# Required, and given to the examples in variables, since they hold passwords.
EXPORTED = {"broker", "urls"}


def examples(find):
    found = [pytest.param(each, id=page.name) for page in PAGES for each in find(page)]
    assert found
    return pytest.mark.parametrize("example", found)


def command_of(line):
    """The command that a line names, and its arguments, up to what is meant for the shell."""
    words = shlex.split(line, comments=True)
    words = list(itertools.takewhile(lambda word: word not in (">", "|", "||", "&", "&&"), words))
    command = DUELINE
    while words and hasattr(command, "commands") and re.fullmatch("[a-z|]+", words[0]):
        names = words.pop(0).split("|")
        assert set(names) <= command.commands.keys(), f"no such command: dueline {line}"
        command = command.commands[names[0]]
    return command, words


def unknown_flags(line):
    command, words = command_of(line)
    known = {"--help", *(flag for each in command.params for flag in (*each.opts, *each.secondary_opts))}
    own = itertools.takewhile(lambda word: word != "--", words)
    return {word.partition("=")[0] for word in own if re.match("--?[a-z]", word)} - known


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_lead_somewhere(page):
    def leads_somewhere(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!https?:)(.*?)\)", prose(page))
    assert [link for link in links if not leads_somewhere(link)] == []


def test_the_readme_leads_to_every_page():
    readme = prose(ROOT / "README.md")
    assert [page.name for page in PAGES[1:] if f"]({page.relative_to(ROOT)})" not in readme] == []


@examples(lambda page: blocks(page, "toml"))
def test_a_schedule_file_passes_check(tmp_path, example):
    (tmp_path / "example.toml").write_text(example, "utf-8")
    checked = dueline("check", tmp_path / "example.toml")
    assert checked.exit_code == 0, checked.stderr


@examples(lambda page: COMMAND_LINE.findall("".join(blocks(page, "sh", "console", "text", ""))))
def test_a_command_line_parses(example):
    assert unknown_flags(example) == set()
    command, words = command_of(example)
    values, left_over, _ = command.make_parser(typer.Context(command)).parse_args(words)
    assert left_over == []
    required = [each.name for each in command.params if each.required and each.name not in EXPORTED]
    assert [name for name in required if not values.get(name)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_named_in_passing_exist_with_their_flags(page):
    lines = re.findall(r"`dueline ([^`]+)`", prose(page))
    assert {line: flags for line in lines if (flags := unknown_flags(line))} == {}


@examples(lambda page: blocks(page, "python"))
def test_python_compiles_and_its_imports_exist(example):
    compile(example, "example", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    for node in ast.walk(ast.parse(example)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            exec(ast.unparse(node), {})


@examples(lambda page: blocks(page, "json"))
def test_a_message_fits_its_published_schema(example):
    kinds = ("command", "event", "log", "control", "reply")
    schemas = [json.loads((ROOT / f"docs/schemas/{kind}.json").read_text()) for kind in kinds]
    messages = json.loads(example) if example.startswith("[") else map(json.loads, example.splitlines())
    for message in messages:
        assert any(jsonschema.Draft202012Validator(each).is_valid(message) for each in schemas), message
