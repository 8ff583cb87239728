"""`dueline graph`, from a file and from a node."""

import html
import json
import re
from pathlib import Path

from tests.docs.pages import ROOT, blocks
from tests.support.command_line import dueline
from tests.support.world_command_line import run_command

PAGE = ROOT / "docs" / "pipelines.md"


def from_file(name, *options):
    Path("jobs.toml").write_text(blocks(PAGE, "toml")[-1])
    return dueline("graph", name, "--file", "jobs.toml", *options)


def test_the_manual_shows_what_it_prints():
    assert from_file("rollup").stdout == blocks(PAGE, "console")[-1].partition("\n")[2]
    assert 'did you mean "rollup"' in from_file("rolup").stderr


def test_mermaid_draws_every_edge_of_a_dependant():
    assert from_file("ingest", "--mermaid").stdout.splitlines() == [
        "flowchart LR",
        '    n0["ingest"]',
        '    subgraph n1["rollup"]',
        '        n1s0("sum")',
        '        n1s1("clean-up")',
        '        n1s0 -->|"finished"| n1s1',
        "    end",
        '    n2["report"]',
        "    n0 --> n1",
        '    n3["finance/fx-rates"]',
        '    n3 -->|"latest"| n1',
        "    n1 --> n2",
        "    style n0 stroke-width:3px",
    ]


def test_a_node_is_followed_across_namespaces_and_a_join_is_listed_once(world):
    world.put("root", "other", every=60, after=["gone"])
    world.put("job", every=60, after=[{"schedule": "root", "namespace": "other", "offset": "-1h"}])
    for name, after in (("z", ["job"]), ("y", ["job"]), ("join", ["y", "z"])):
        world.put(name, every=60, after=after)
    found = json.loads(run_command(world, "dueline graph job --json").stdout)
    upstreams = [(each["schedule"], each["problem"]) for each in found["upstreams"]]
    assert upstreams == [("other/gone", "does not exist"), ("other/root", None)]
    assert [each["schedule"] for each in found["dependants"]] == ["y", "z", "join"]
    assert "after other/root (offset -1 h)" in run_command(world, "dueline graph job").stdout


def test_a_name_stays_a_label_in_mermaid(world):
    name = '_a_"] --> x <b>`*é*` #35; %%{end}'
    world.put(every=60, steps={name: {}})
    (label,) = re.findall(r'n0s0\("(.*)"\)', run_command(world, "dueline graph job --mermaid").stdout)
    assert not set(label) & set('"<>`*_%{}[]')
    assert html.unescape(label.replace("#", "&#")) == name
