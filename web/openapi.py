"""Builds the API's OpenAPI description from the JSON Schemas of the messages."""

import json
from functools import cache
from importlib.metadata import version

import msgspec

from ..messages.codec import CONTENT_TYPES
from ..messages.dead_letters import DeadLetterReply, DeadLetterRequest
from ..messages.schemas import Schema, generate_schemas
from .statuses import STATUSES

_DENIAL: Schema = {
    "type": "object",
    "required": ["ok", "error"],
    "properties": {
        "ok": {"const": False},
        "error": {
            "type": "object",
            "required": ["code", "message"],
            "properties": {"code": {"const": "denied"}, "message": {"type": "string"}},
        },
    },
}


@cache
def openapi_description() -> Schema:
    schemas = generate_schemas()
    components = {"denial": _DENIAL}
    for name in ("command", "event", "log", "reply"):
        components |= _components(name, schemas[f"{name}.json"])
    for name, kind in (("dead_letter_request", DeadLetterRequest), ("dead_letter_reply", DeadLetterReply)):
        components |= _components(name, msgspec.json.schema(kind))
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Dueline",
            "version": version("dueline"),
            "description": "The messages of Dueline's AMQP protocol, with the same replies and limits.",
        },
        "paths": {
            # On loopback, a query needs no token.
            "/api/commands": _post("command", "Send a command or a query, or a list", [{"token": []}, {}]),
            "/api/events": _post("event", "Report on a run, or send a list of such events", [{"token": []}]),
            "/api/logs": _post("log", "Send a chunk of a job's output, or a list", [{"token": []}]),
            "/api/dead-letters": _post(
                "dead_letter_request",
                "List, replay or purge dead letters",
                [{"token": []}],
                "dead_letter_reply",
            ),
            "/ping/{token}/{name}": _ping("token", "name"),
            "/ping/{token}/{name}/{signal}": _ping("token", "name", "signal"),
        },
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _components(name: str, schema: Schema) -> dict[str, Schema]:
    """Returns a schema's parts as components, under a prefix, since the files reuse names such as Item."""
    moved = json.loads(json.dumps(schema).replace("#/$defs/", f"#/components/schemas/{name}."))
    moved.pop("$schema", None)
    return {f"{name}.{part}": definition for part, definition in moved.pop("$defs").items()} | {name: moved}


def _post(name: str, summary: str, security: list[Schema], success: str = "reply") -> Schema:
    responses = {
        200: ("It took effect. A list always gets this status, and a reply for each item.", success),
        **{status: (f"The error `{code}`.", "reply") for code, status in STATUSES.items()},
        401: ("The token is missing, wrong, revoked or expired.", "denial"),
        403: ("The caller lacks a role, the node has no token, or another site's page sent it.", "denial"),
    }
    return {
        "post": {
            "operationId": f"send_{name}",
            "summary": summary,
            "security": security,
            "requestBody": {"required": True, "content": _content(name)},
            "responses": {
                str(status): {"description": text, "content": _content(schema)}
                for status, (text, schema) in sorted(responses.items())
            },
        }
    }


def _ping(*parts: str) -> Schema:
    text = {"type": "string"}
    parameters = [{"name": name, "in": "path", "required": True, "schema": text} for name in parts]
    parameters += [{"name": name, "in": "query", "schema": text} for name in ("namespace", "rid")]
    what = "start, fail, log or an exit status" if "signal" in parts else "a success"
    return {
        "post": {
            "operationId": f"ping_by_{parts[-1]}",
            "summary": f"Report {what} for a watched job, with a reporter's token. GET works too",
            "security": [],
            "parameters": parameters,
            "requestBody": {"description": "The job's output.", "content": {"text/plain": {"schema": text}}},
            "responses": {
                "200": {"description": "OK"},
                "default": {"description": "What is wrong, as text."},
            },
        }
    }


def _content(name: str) -> Schema:
    return {kind: {"schema": {"$ref": f"#/components/schemas/{name}"}} for kind in CONTENT_TYPES.values()}
