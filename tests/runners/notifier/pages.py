"""Pages for tests of their delivery."""

from dueline.rules.paging.pages import Page


def page(incident="default/a#runs", action="open", body=None, *, title="title", kind="RUN_FAILED", **fields):
    body = body or f"{action} {incident}"
    severity = fields.pop("severity", "success" if action == "close" else "failure")
    return Page(incident, action, severity, title, body, {"type": kind, "message": body}, **fields)
