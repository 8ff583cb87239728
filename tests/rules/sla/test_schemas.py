"""The published schemas describe what the monitor, the reports and watched jobs really send."""

import json

from jsonschema import Draft202012Validator

from dueline.broker import topology
from dueline.messages.schemas import generate_schemas
from tests.rules.sla.helpers import ping, sla


def test_notices_and_replies_are_valid(world):
    schemas = {name: Draft202012Validator(schema) for name, schema in generate_schemas().items()}
    world.put(protocol="watch", every=60, sla=sla("+10s", "+30s"))
    world.advance_to(75)
    ping(world, "step", step="load", status="started", time=61)
    ping(world, "completed", status="failed")
    world.advance_to(95)

    notices = [json.loads(message.body) for message in world.broker.queues[topology.NOTICES].history]
    assert {notice["type"] for notice in notices} >= {"SLA_ALARM", "SLA_RETRACTED", "SLA_AT_RISK"}
    for notice in notices:
        schemas["notice.json"].validate(notice)
    for exchange, request in [
        (topology.COMMANDS, {"type": "list_violations"}),
        (topology.COMMANDS, {"type": "list_runs"}),
        (topology.COMMANDS, {"type": "sla_report", "by": "label:team"}),
        (topology.EVENTS, {"type": "step", "schedule": "absent", "step": "load", "status": "failed"}),
    ]:
        reply = json.loads(world.reply_message(world.send(exchange, request, encoding="json")).body)
        assert reply["ok"]
        schemas["reply.json"].validate(reply)
