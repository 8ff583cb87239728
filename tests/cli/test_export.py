from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.command_line import dueline

AWKWARD = "two\r\nlines\t\x1b[2J\x9b\u202e\u00a0\U000e0001 '''\"\"\" \\"
ODD = {
    'a.b "c" [d] #e = \\': {"cron": ["@yearly", "0 0 29 2 *"], "timezone": "Europe/Berlin"},
    "отчёт/日報 🌙": {"calendar": [{"month": 2, "hour": "1-3"}], "skip": ["2030-02-01", {"day_of_week": 0}]},
    "2030": {"at": "2090-01-01 08:00", "sla": {"steps": {"a.b": {"expected_end_time": "+1h"}}}},
    "empty": {},
    "late": {"catchup": "each"},
    "texts": {"description": AWKWARD, "labels": {"a b": ""}, "input": {AWKWARD: AWKWARD, "": {}}},
    "values": {"input": [1, 1.0, -0.0, 1e300, True, "2030-01-01", [], [{"a": [{"b": 1}]}], -(2**63)]},
}


def exported(*options):
    result = dueline("export", *options)
    assert result.exit_code == 0, result.stderr
    Path("exported").write_bytes(result.stdout_bytes)
    return result


def definitions(client):
    return {each.schedule: each.definition for each in client.iter_schedules()}


@pytest.mark.parametrize("options", [(), ("--json",)])
def test_apply_reads_an_export_back_unchanged(client, options):
    client.put_schedules(ODD)
    assert all(line.isprintable() for line in exported(*options).stdout.split("\n"))
    assert (
        f"0 created, 0 updated, 0 deleted, {len(ODD)} unchanged"
        in dueline("apply", "exported", "--prune").stdout
    )
    assert dueline("delete", *ODD).exit_code == 0
    assert dueline("apply", "exported").exit_code == 0
    assert definitions(client) == ODD


@pytest.mark.parametrize("value", [{"a": [None]}, 2**63])
def test_what_toml_cannot_hold_points_to_json(client, value):
    client.put_schedules({"fine": {}, "odd": {"input": value}})
    result = dueline("export")
    assert (result.exit_code, result.stdout) == (2, "")
    assert '"odd": input: holds' in result.stderr
    assert "--json" in result.stderr
    exported("--json")
    assert "2 unchanged" in dueline("apply", "exported").stdout


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("odd", b"\x00", "bytes"),
        ("odd", [datetime(2030, 1, 1, tzinfo=UTC)], "timestamp"),
        ("odd", float("inf"), "inf"),
        ("odd ", 1, "space"),
    ],
)
def test_what_no_file_can_hold_is_refused_rather_than_changed(client, name, value, reason):
    client.put_schedule(name, {"input": value})
    result = dueline("export", "--json")
    assert (result.exit_code, result.stdout, reason in result.stderr) == (2, "", True)


def test_part_of_a_namespace_and_a_pause_that_the_file_lacks(client, namespace):
    client.put_schedules({"a": {"labels": {"team": "x"}}, "b": {"every": "1d"}})
    client.pause("b")
    assert "schedules.b" not in exported("-l", "team=x").stdout
    result = exported("b")
    assert result.stdout == f'namespace = "{namespace}"\n\n[schedules.b]\nevery = "1d"\n'
    assert "pause of 1 schedule" in result.stderr
    assert dueline("export", "-n", "*").exit_code == 2
