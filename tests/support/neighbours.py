"""Ways in which one tenant can load a server, over plain sockets so that it can stall."""

import http.client
import select
import socket

MIB = 2**20


def begin(server, key, method, path, body=b"", *, length=None):
    """Send a request, or with `length` the start of one, and give its connection."""
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    lines = [f"{method} {path} HTTP/1.1", "Host: localhost", "Content-Type: application/json"]
    lines += [f"Content-Length: {length or len(body)}"]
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
