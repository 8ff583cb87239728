import csv
import json
from datetime import UTC, datetime

from dueline.cli.output import print_csv, print_json, print_table
from tests.cli.helpers import rows_of


def test_a_table_leaves_markup_alone_disarms_controls_and_keeps_a_row_on_one_line(capsys):
    print_table(["[b]Name", "Runs"], [["[red]:smile:[/]\x1b[2J\nx\u202e", 12_000], ["y" * 300, None]])
    assert rows_of(capsys.readouterr().out) == [
        ["[b]Name", "Runs"],
        ["[red]:smile:[/]\\x1b[2J x\\u202e", "12,000"],
        ["y" * 300],
    ]


def test_a_long_table_is_laid_out_like_a_short_one(capsys):
    def lines(copies):
        print_table(
            ["Name", "Runs", "Note"], [["日報\x1b", 12_000, "a"], ["b", 1, None]] * copies, right=["Runs"]
        )
        return [line.rstrip() for line in capsys.readouterr().out.splitlines()]

    header, *rows = lines(1)
    assert lines(1_000) == [header, *rows * 1_000]


def test_json_is_exact_and_holds_no_controls(capsys):
    print_json({"note": "\x1b\x9bé", "time": datetime(2030, 1, 2, tzinfo=UTC)})
    printed = capsys.readouterr().out.removesuffix("\n")
    assert printed.isprintable()
    assert json.loads(printed) == {"note": "\x1b\x9bé", "time": "2030-01-02T00:00:00Z"}


def test_csv_guards_formulas_but_not_numbers(capsys):
    print_csv(["a"], [["=1+1", "+x", "-x", "@x", "\t=x", 'a,"b"', -2.5, None]])
    _, row = csv.reader(capsys.readouterr().out.splitlines())
    assert row == ["'=1+1", "'+x", "'-x", "'@x", "' =x", 'a,"b"', "-2.5", ""]
