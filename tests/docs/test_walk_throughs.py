"""The README's first steps and the SDK page's app, as they stand there."""

import shlex

from tests.docs.pages import ROOT, blocks
from tests.support.command_line import dueline
from tests.support.waiting import until
from tests.system.end_to_end.dev_process import DevProcess


def test_the_readme(tmp_path, monkeypatch):
    readme = ROOT / "README.md"
    (tmp_path / "jobs.toml").write_text(blocks(readme, "toml")[0])
    lines = "".join(blocks(readme, "sh")).splitlines()
    preview, dev, graph, trigger, why, logs, doctor = (
        shlex.split(line, comments=True)[1:] for line in lines if line.startswith("dueline ")
    )
    monkeypatch.chdir(tmp_path)
    # tests/system/end_to_end/test_dev.py pays for starting a private RabbitMQ.
    monkeypatch.setenv("DUELINE_IN_PROCESS", "1")

    assert "23:30" in dueline(*preview).stdout
    assert dev[0] == "dev"
    with DevProcess(tmp_path, *dev[1:]) as running:
        running.says("^Ready")
        drawn = " ".join(dueline(*graph).stdout.split())
        assert drawn.endswith("report after orders, customers Dependants weekly-digest after nightly-report")
        assert dueline(*trigger).stdout.startswith("default/nightly-report@")
        running.says("nightly-report +succeeded ")
        assert "succeeded" in dueline(*why).stdout
        until(lambda: "report written\n" in dueline(*logs).stdout)
        assert dueline(*doctor).stdout.startswith("Healthy")


def test_the_sdk_pages_task_passes_the_pages_test(monkeypatch):
    app, *_, test = blocks(ROOT / "docs" / "sdk.md", "python")
    monkeypatch.delenv("DUELINE_BROKER", raising=False)
    names = {"__name__": "app"}
    exec(app + test, names)
    names["test_report"]()
