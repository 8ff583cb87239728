"""The history of changes to pools and windows."""

import pytest


@pytest.mark.parametrize(
    ("kind", "key", "values"), [("pool", "slots", (1, 2)), ("window", "duration", ("1h", "2h"))]
)
def test_each_change_is_recorded_once_with_what_it_changed(world, kind, key, values):
    fixed = {"cron": "@daily"} if kind == "window" else {}
    for value in (*values, values[-1]):
        world.command(f"put_{kind}", None, definition={key: value, **fixed}, **{kind: "db"})
    world.command(f"delete_{kind}", None, **{kind: "db"})
    assert not world.request({"type": f"delete_{kind}", kind: "db"}).ok
    entries = world.request({"type": "list_history", "kind": kind, "schedule": "db"}).result["items"][::-1]
    assert [(each.action, each.name) for each in entries] == [
        (f"{v}_{kind}", "db") for v in ("put", "put", "delete")
    ]
    changes = [
        (change.old, change.new) for each in entries for change in each.differences if change.key == key
    ]
    assert changes == [(None, values[0]), values, (values[1], None)]
