"""An HTTP server on loopback that records what is posted to it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.waiting import until


class Webhook:
    """`status_for` gives the HTTP status for a payload."""

    def __init__(self):
        self.status_for = lambda payload: 200
        self.accepted, self.refused, self.requests = [], [], []
        self.headers = {"Location": "/login"}
        self.gets, self.get_status = [], 200
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                payload = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status = hook.status_for(payload)
                hook.requests.append((self.path, self.headers))
                (hook.accepted if status == 200 else hook.refused).append(payload)
                self.answer(status)

            def do_GET(self):
                hook.gets.append(self.path)
                self.answer(hook.get_status)

            def answer(self, status):
                self.send_response(status)
                for name, value in hook.headers.items():
                    self.send_header(name, value)
                self.end_headers()

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 64

        self._server = Server(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.address}/hook"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def messages(self, count):
        until(lambda: len(self.accepted) >= count, what=f"{count} posts")
        return [payload["message"] for payload in self.accepted]
