"""Ways in which one tenant can load a server, over plain sockets so that it can stall."""

import http.client
import select
import socket
from contextlib import ExitStack, contextmanager

import psycopg

from tests.support.tenants import ask

MIB = 2**20


def begin(server, key, method, path, body=b"", *, length=None, close=False):
    """Send a request, or with `length` the start of one, and give its connection."""
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    lines = [f"{method} {path} HTTP/1.1", "Host: localhost", "Content-Type: application/json"]
    lines += [f"Content-Length: {length or len(body)}"]
    lines += ["Connection: close"] if close else []
    lines += [f"Authorization: Bearer {key}"] if key else []
    connection.sendall("\r\n".join([*lines, "", ""]).encode() + body)
    return connection


def stall_upload(server, key, source, size=16 * MIB):
    """A post that stops a byte short."""
    return begin(
        server, key, "POST", f"/v1/sources/{source}/scores", b" " * (size - 1), length=size
    )


def answered(connections):
    """Those that have a reply waiting."""
    poll = select.poll()
    for connection in connections:
        poll.register(connection, select.POLLIN)
    ready = dict(poll.poll(0))
    return [connection for connection in connections if connection.fileno() in ready]


def head(connection):
    """The reply's status, and its Retry-After if it has one."""
    reply = http.client.HTTPResponse(connection)
    reply.begin()
    with reply:
        reply.read()
        return reply.status, reply.getheader("Retry-After")


class Tenant(ExitStack):
    """An admin key on `NAME:*`, with one stream. Leaving the block hangs up all its requests."""

    def __init__(self, server, name):
        super().__init__()
        self.server, self.source = server, f"{name}:chat"
        self.path, self.key = f"/v1/sources/{self.source}", None
        if server.settings.get("admin_key"):
            # Every key has the same name, which must not make them share.
            issued = server.new_key(["admin"], [f"{name}:*"])
            self.key, self.key_id = issued["key"], issued["id"]
        self.post([0.5], wait=True).raise_for_status()

    def ask(self, method, route, body=None, **query):
        return ask(self.server, self.key, method, self.path + route, body, **query)

    def post(self, scores, **query):
        return self.ask("POST", "/scores", {"scores": scores}, **query)

    def begin(self, method, path, body=b""):
        return self.enter_context(begin(self.server, self.key, method, path, body))

    def stall(self, size):
        return self.enter_context(stall_upload(self.server, self.key, self.source, size))

    def is_served(self):
        """Whether its posts and OFREP reads work, and the operator's pins."""
        flags = ("POST", "/ofrep/v1/evaluate/flags", {"context": {"targetingKey": self.source}})
        return bool(
            self.post([0.25], wait=True).raise_for_status().json()["threshold"]
            and ask(self.server, self.key, *flags).raise_for_status().json()["flags"]
            and self.server.call("PUT", f"{self.path}/pin", {"threshold": 2})["threshold"] == 2
        )


@contextmanager
def locked(server, statement, *values):
    """Holds the statement's lock. Gives a function that counts the queries waiting for it."""
    with psycopg.connect(server.database_url) as holder:
        holder.execute(statement, values)
        waiting = (
            "SELECT count(DISTINCT pid) FROM pg_locks "
            "WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"
        )
        yield lambda: holder.execute(waiting).fetchone()[0]
