"""A webhook receiver on loopback that keeps what it is sent."""

import base64
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "whsec_" + base64.b64encode(b"a secret that only the tests use").decode()


@dataclass(frozen=True)
class Received:
    path: str
    headers: dict
    """With names in lower case."""
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Receiver:
    """`with Receiver() as receiver`, then start a server with `**receiver.settings`.

    `answer` takes each `Received` and gives a status and headers. It may block, or be replaced
    at any time. `received` lists every request, and `accepted` those that were answered 2xx.
    """

    def __init__(self, answer=lambda _: (204, {}), *, port=0, path="/hook", reply=b""):
        self.answer, self.reply, self.received, self.accepted = answer, reply, [], []
        self._server = _Server(("127.0.0.1", port), _Handler)
        self._server.receiver = self
        self.url = f"http://127.0.0.1:{self._server.server_port}{path}"
        self.settings = {"webhook_url": self.url, "webhook_secret": SECRET}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def notifications(self, source):
        """The accepted bodies that guardcal sent about one source, in order."""
        bodies = [each.json for each in self.accepted]
        return [body for body in bodies if body["data"]["source"] == source]


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):
        """Senders hang up on a slow answer, which is what those tests want."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver = self.server.receiver
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = Received(self.path, {k.lower(): v for k, v in self.headers.items()}, body)
        receiver.received.append(request)
        status, headers = receiver.answer(request)
        if 200 <= status < 300:
            receiver.accepted.append(request)
        self.send_response(status)
        for name, value in ({"content-length": str(len(receiver.reply))} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(receiver.reply)

    do_GET = do_POST  # So that a followed redirect is seen

    def log_message(self, *_):
        pass
