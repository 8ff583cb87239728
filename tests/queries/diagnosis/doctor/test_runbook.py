import re
from pathlib import Path
from typing import get_args

from dueline.messages.diagnoses import FindingCode, Outcome
from dueline.queries.diagnosis.doctor.remedies import REMEDIES

DOCS = Path(__file__).parents[4] / "docs"


def test_every_finding_has_a_remedy_and_an_entry():
    headings = re.findall(r"^## (\S+)$", (DOCS / "runbook.md").read_text(), re.MULTILINE)
    assert set(REMEDIES) == set(get_args(FindingCode))
    assert {*REMEDIES, "node_down", "node_not_ready", "actor_restarts"} <= set(headings)


def test_every_outcome_and_finding_is_documented():
    page = (DOCS / "diagnosing.md").read_text()
    assert [name for name in (*get_args(Outcome), *REMEDIES) if f"`{name}`" not in page] == []
