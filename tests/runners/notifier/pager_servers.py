"""Servers on loopback that follow the documentation of PagerDuty's Events API v2 and Opsgenie's Alert API."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

KEY = "s3cret00000000000000000000000000"


class _Server:
    """`incidents` has all that were ever opened. `busy_for` requests get a 429."""

    def __init__(self):
        self.incidents, self.busy_for = [], 0
        owner = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                if owner.busy_for:
                    owner.busy_for -= 1
                    status, answer = 429, {}
                else:
                    status, answer = owner.answer(self.command, urlsplit(self.path), self.headers, data)
                self.send_response(status)
                self.end_headers()
                self.wfile.write(json.dumps(answer).encode())

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.endpoint = f"endpoint=http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def states(self):
        return [(each["state"], each["count"]) for each in self.incidents]

    def _open(self, key):
        return next((each for each in self.incidents if (each["key"], each["state"]) == (key, "open")), None)

    def _raise(self, key, request):
        if incident := self._open(key):
            incident["count"] += 1
        else:
            self.incidents.append({"key": key, "state": "open", "count": 1, "request": request})

    def _close(self, key):
        if incident := self._open(key):
            incident["state"] = "closed"
        return incident is not None


class PagerDutyServer(_Server):
    def url(self, path="", options=""):
        return f"pagerduty://{KEY}@unused{path}?{self.endpoint}{options}"

    def answer(self, method, url, headers, data):
        if (method, url.path) != ("POST", "/v2/enqueue"):
            return 404, {}
        event = json.loads(data)
        action, key, payload = event.get("event_action"), event.get("dedup_key"), event.get("payload", {})
        is_trigger = (
            action == "trigger"
            and 0 < len(payload.get("summary", "")) <= 1_024
            and payload.get("source")
            and payload.get("severity") in ("critical", "error", "warning", "info")
        )
        fits = len(data) <= 512_000 and len(event.get("routing_key", "")) == 32 and len(key or "") <= 255
        if not fits or not (is_trigger or (action == "resolve" and key)):
            return 400, {"status": "invalid event"}
        key = key or uuid.uuid4().hex
        if is_trigger:
            self._raise((event["routing_key"], key), event)
        else:
            self._close((event["routing_key"], key))
        return 202, {"status": "success", "dedup_key": key}


class OpsgenieServer(_Server):
    """Carries out a request only once its status has been asked for `polls_needed` times."""

    def __init__(self):
        super().__init__()
        self.polls_needed, self.may_read, self.makes_alerts = 0, True, True
        self._requests = {}

    def url(self, path="", options=""):
        return f"opsgenie://{KEY}{path}?{self.endpoint}{options}"

    def answer(self, method, url, headers, data):
        if headers["Authorization"] != f"GenieKey {KEY}":
            return 401, {}
        match method, *map(unquote, url.path.strip("/").split("/")):
            case "POST", "v2", "alerts":
                alert = json.loads(data)
                limits = {"message": 130, "alias": 512, "description": 15_000, "source": 100}
                if not alert.get("message") or any(len(alert.get(k, "")) > n for k, n in limits.items()):
                    return 422, {}
                alias = alert.get("alias") or uuid.uuid4().hex
                return self._accept(lambda: self.makes_alerts and not self._raise(alias, alert))
            case "POST", "v2", "alerts", identifier, "close":
                is_alias = parse_qs(url.query).get("identifierType") == ["alias"]
                return self._accept(lambda: is_alias and self._close(identifier))
            case "GET", "v2", "alerts", "requests", request_id:
                request = self._requests[request_id]
                if not self.may_read:
                    return 403, {}
                request["polls"] += 1
                self._process(request)
                return (200, {"data": {"success": request["success"]}}) if "success" in request else (404, {})
        return 404, {}

    def _accept(self, action):
        request_id = str(uuid.uuid4())
        self._requests[request_id] = request = {"action": action, "polls": 0}
        self._process(request)
        return 202, {"result": "Request will be processed", "requestId": request_id}

    def _process(self, request):
        if request["polls"] >= self.polls_needed and "success" not in request:
            request["success"] = request["action"]()
