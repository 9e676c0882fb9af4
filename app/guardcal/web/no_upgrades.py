"""Uvicorn's fast HTTP/1.1 protocol, made to ignore `Upgrade`, as RFC 9110 allows.

Java's HttpClient and `curl --http2` offer h2c with every request. httptools takes the offer as
accepted and stops after the headers, so uvicorn would pass on the request without its body.
"""

from typing import Any

from httptools import HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class NoUpgrades(HttpToolsProtocol):
    """A request that offers an upgrade is not started, but parsed again without the offer."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.parser = _Reparser(self)

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def head_without_offer(self) -> bytes:
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        if method == b"CONNECT":  # An upgrade by its method, so it would come round for ever.
            return b"not a request that is served here\r\n"
        fields = b"".join(b"%b: %b\r\n" % field for field in self.headers if field[0] != b"upgrade")
        return b"%b %b HTTP/%b\r\n%b\r\n" % (method, self.url, version, fields)


class _Reparser(HttpRequestParser):
    def __init__(self, protocol: NoUpgrades) -> None:
        super().__init__(protocol)
        self.set_dangerous_leniencies(lenient_data_after_close=True)  # As uvicorn's own has it.
        self._protocol = protocol

    def feed_data(self, data: Any) -> None:
        protocol = self._protocol
        while True:
            try:
                return HttpRequestParser.feed_data(protocol.parser, data)
            except HttpParserUpgrade as stopped:
                data = protocol.head_without_offer() + data[stopped.args[0] :]
                # After `Connection: close`, the old parser would read no more.
                protocol.parser = _Reparser(protocol)
