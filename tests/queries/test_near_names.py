import pytest

from tests.queries.diagnosis.test_cost import instructions_of
from tests.support.world import World


def refusal(world, name, **fields):
    error = world.request({"type": "why", "schedule": name, **fields}).error
    assert error.code == "not_found"
    return error.message.partition("; ")[2]


def crowd(world, first, last):
    """Puts rows on both sides of every name in these tests, straight into the table."""
    world.store._database.run_script(
        f"WITH RECURSIVE n(i) AS (SELECT {first} UNION ALL SELECT i + 1 FROM n WHERE i < {last}) "
        "INSERT INTO schedules (key, shard, status, revision, definition_revision, cursor, record) "
        "SELECT 'default/' || char(97 + i % 26) || '-' || i, 0, 'active', 1, 1, 0, x'' FROM n"
    )


@pytest.mark.parametrize(
    ("typed", "suggestion"),
    [
        ("nightly-reprot", 'did you mean "nightly-report"?'),
        ("nightly", 'did you mean "nightly-report"?'),
        ("Nightly_Report", 'did you mean "nightly-report"?'),
        ("invoices", 'did you mean "invoices" in the namespace billing?'),
        ("billing/invoices", 'did you mean "invoices" in the namespace billing?'),
        ("retired", ""),
        ("retirde", ""),
        ("zebra", ""),
    ],
)
def test_a_near_name_is_suggested(world, typed, suggestion):
    for name, namespace in (("nightly-report", None), ("backup", None), ("invoices", "billing")):
        world.put(name, namespace)
    world.put("retired", "billing")
    world.command("delete_schedule", "retired", namespace="billing")
    assert refusal(world, typed) == suggestion


def test_a_slip_anywhere_is_found_in_a_crowd_and_at_the_same_cost_in_a_larger_one(tmp_path):
    with World(tmp_path) as world:  # always on SQLite
        world.put("nightly-report")

        def ask():
            for typed in (
                "mightly-report",
                "ightly-report",
                "inghtly-report",
                "anightly-report",
                "nightly-rep",
            ):
                assert refusal(world, typed) == 'did you mean "nightly-report"?'

        crowd(world, 1, 10_000)
        few = instructions_of(world, ask)
        crowd(world, 10_001, 100_000)
        assert 0 < instructions_of(world, ask) < 1.2 * few
