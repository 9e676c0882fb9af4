"""A loopback HTTP server that speaks the client's routes, and misbehaves on request."""

import hashlib
import json
import ssl
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.support.needs import program


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: Message
    body: bytes
    at: float
    status: int | None = None

    @property
    def items(self):
        body = json.loads(self.body)
        return body.get("scores") or body["requests"]

    def parts(self):
        """A post to many streams as posts to their own routes, each with its key."""
        for batch in json.loads(self.body)["batches"]:
            key, path = batch.pop("idempotency_key"), f"/v1/sources/{batch.pop('source')}"
            path += f"/panels/{batch.pop('panel')}/scores" if "panel" in batch else "/scores"
            query = {"detector": batch.pop("detector")} if "detector" in batch else {}
            body = json.dumps(batch, separators=(",", ":")).encode()
            yield key, replace(self, path=path, query=query, body=body)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = urlsplit(self.path)
        length = int(self.headers.get("Content-Length", 0))
        if length > self.server.max_body:
            self.close_connection = True
            return self.answer(413, {"detail": "too large"})
        query, body = dict(parse_qsl(url.query)), self.rfile.read(length)
        self.seen = Request(self.command, url.path, query, self.headers, body, time.monotonic())
        self.server.requests.append(self.seen)
        with suppress(ConnectionError):
            (self.server.fault or Handler.behave)(self)
        return None

    do_POST = do_GET

    def behave(self):
        path, query = self.seen.path, self.seen.query
        if self.command == "POST":
            answer = self.store()
            return self.answer(answer.get("status", 200), answer)
        records = self.server.panels if "/panel" in path else self.server.records
        if path.endswith("/threshold"):
            parts = path.partition("/sources/")[2].split("/")
            record = records.get((parts[0], query.get("detector", parts[-2])))
            return self.conditional(record) if record else self.answer(404)
        found = [
            record
            for record in records.values()
            if all(record[field] == query[field] for field in query.keys() - {"limit"})
        ]
        limit = int(query["limit"])
        page = {"thresholds": found[:limit], "next_cursor": "more" if found[limit:] else None}
        return self.conditional(page)

    def conditional(self, page):
        etag = f'"{hashlib.sha256(json.dumps(page).encode()).hexdigest()}"'
        if self.headers["If-None-Match"] == etag:
            return self.answer(304, b"", ETag=etag)
        return self.answer(200, page, ETag=etag)

    def store(self):
        if self.seen.path.endswith("/v1/scores"):
            return {"batches": [self.store_one(*part) for part in self.seen.parts()]}
        return self.store_one(self.headers["Idempotency-Key"], self.seen)

    def store_one(self, key, post):
        if problem := self.server.refuse(post):
            return problem
        if self.server.batches.setdefault(key, post).body != post.body:
            return {"status": 422, "detail": "This key was already used with a different body."}
        return {"accepted": len(post.items), "duplicates": 0}

    def answer(self, status, body=b"", **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        if seen := getattr(self, "seen", None):
            seen.status = status
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def date_time_string(self, timestamp=None):
        return super().date_time_string((timestamp or time.time()) + self.server.clock_ahead)

    def log_message(self, *args):
        pass


class StandIn(ThreadingHTTPServer):
    """It holds its port from the start, but refuses connections until `start`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server_bind()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.records, self.batches, self.requests = {}, {}, []
        self.panels = {}
        self.fault = None
        self.refuse = lambda post: None
        """May give a problem for one stream's batch, on either route."""
        self.clock_ahead = 0
        self.max_body = sys.maxsize
        self.released = threading.Event()
        self.started = False

    def start(self):
        self.server_activate()
        self.started = True
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def use_tls(self, directory):
        """Before `start`. Gives the path of its self-signed certificate."""
        certificate, key = directory / "certificate.pem", directory / "key.pem"
        command = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=a"
        options = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
        subprocess.run([program("openssl"), *command.split(), *options], check=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = self.url.replace("http", "https")
        return certificate

    def __exit__(self, *exception):
        self.released.set()
        if self.started:
            self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    def serve(self, threshold, source="chat", detector="default", **fields):
        self.records[source, detector] = {
            "source": source,
            "detector": detector,
            "threshold": threshold,
            "flag": "above",
            "status": "certified",
            "version": 1,
            **fields,
        }

    def serve_panel(self, thresholds, source="chat", panel="input", **fields):
        self.panels[source, panel] = {
            "source": source,
            "detector": f"panel:{panel}",
            "panel": panel,
            "thresholds": thresholds,
            "flags": dict.fromkeys(thresholds or (), "above"),
            "status": "certified",
            "version": 1,
            **fields,
        }

    def hang(self):
        self.fault = lambda handler: self.released.wait(30)

    def seen(self, method):
        return [request for request in self.requests if request.method == method]

    def items(self, source="chat"):
        batches = list(self.batches.values())
        return [item for batch in batches if f"/{source}/" in batch.path for item in batch.items]

    def scores(self, source="chat"):
        return [item["score"] if isinstance(item, dict) else item for item in self.items(source)]
