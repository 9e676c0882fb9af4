"""Requests to the service. Every way that one can fail becomes a RequestError here."""

import http.client
import json
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode, urlsplit

MAX_REPLY_BYTES = 32 * 2**20
MAX_RETRY_AFTER_SECONDS = 300.0


class RequestError(Exception):
    """`status` is None when there was no answer, and 200 when the answer made no sense."""

    def __init__(self, message: str, status: int | None = None, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after

    @property
    def transient(self) -> bool:
        return self.status is None or self.status in (408, 429) or self.status >= 500


class Reply(NamedTuple):
    status: int
    etag: str | None
    document: Any
    retry_after: float


@dataclass(frozen=True)
class Address:
    url: str
    host: str
    port: int
    prefix: str
    tls: ssl.SSLContext | None


def parse_address(url: str) -> Address:
    if "@" in url:
        raise ValueError("The guardcal URL must not hold credentials; pass api_key instead.")
    try:
        parts = urlsplit(url)
        # Encoding also imports the codec now. A fork while the background thread was importing
        # it would leave the child waiting on that import for ever.
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError as error:
        raise ValueError(f"The guardcal URL {url!r} is not valid: {error}") from error
    if parts.scheme not in ("http", "https") or not host or parts.query or " " in url:
        raise ValueError(f"The guardcal URL must look like http://host:8000; got {url!r}")
    tls = ssl.create_default_context() if parts.scheme == "https" else None
    prefix = quote(parts.path.rstrip("/"), safe="/%")
    return Address(url, host, port or (443 if tls else 80), prefix, tls)


class Connection:
    """For one thread. It follows no redirect, so the key goes to one address only."""

    def __init__(self, address: Address, api_key: str, timeout: float) -> None:
        self._address = address
        self._timeout = timeout
        self._headers = {"Accept": "application/json", "User-Agent": "guardcal-client"}
        if api_key:
            self._headers["Authorization"] = f"Bearer {api_key}"
        host, port = address.host, address.port
        self._http = (
            http.client.HTTPSConnection(host, port, timeout=timeout, context=address.tls)
            if address.tls
            else http.client.HTTPConnection(host, port, timeout=timeout)
        )
        self.clock_offset = time.time() - time.monotonic()
        """Add to a monotonic time to get the service's time; ours, until it has answered."""

    def open(self) -> None:
        if self._http.sock is None:
            with self._translating_errors():
                self._http.connect()

    def close(self) -> None:
        self._http.close()

    def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, object],
        headers: Mapping[str, str],
        body: bytes | None = None,
    ) -> Reply:
        self.open()
        deadline = time.monotonic() + self._timeout
        target = f"{self._address.prefix}{path}?{urlencode(query)}".removesuffix("?")
        with self._translating_errors():
            # A server may refuse a body, and hang up, before all of it has been sent.
            with suppress(BrokenPipeError, ConnectionResetError):
                self._http.request(method, target, body, {**self._headers, **headers})
            with self._http.getresponse() as response:
                document = _decode(_read(response, deadline))
        if date := _parse_date(response.getheader("Date", "")):
            self.clock_offset = date - time.monotonic()
        retry_after = self._retry_after(response.getheader("Retry-After", ""))
        if response.status not in (200, 304):
            self.close()
            raise self.refusal(response.status, document, retry_after)
        return Reply(response.status, response.getheader("ETag"), document, retry_after)

    def refusal(self, status: int, problem: Any, retry_after: float) -> RequestError:
        return RequestError(self._explain(status, problem), status, retry_after)

    def not_understood(self) -> RequestError:
        return RequestError(
            f"The answer from {self._address.url} is not guardcal's. Check the URL (GUARDCAL_URL).",
            200,
        )

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, http.client.HTTPException) as error:
            self.close()
            raise RequestError(
                f"No usable answer from {self._address.url} ({type(error).__name__}: "
                f"{str(error)[:200]!r}). Check that it is running, and the URL (GUARDCAL_URL)."
            ) from error

    def _explain(self, status: int, document: Any) -> str:
        detail = document.get("detail") if isinstance(document, dict) else None
        said = f": {detail[:500]!r}" if isinstance(detail, str) else ""
        answer = f"{self._address.url} answered {status}{said}."
        if status in (401, 403):
            return f"{answer} Check the API key (GUARDCAL_API_KEY), its scopes and its sources."
        if status < 400:
            return f"{answer} Redirects are not followed; check the URL (GUARDCAL_URL)."
        if status == 404 and "panel" in said.lower():
            return f"{answer} Check the URL (GUARDCAL_URL), and that the service has this panel."
        if status in (404, 405):
            return f"{answer} Check the URL (GUARDCAL_URL); it ends before /v1."
        return answer

    def _retry_after(self, header: str) -> float:
        date = _parse_date(header)
        try:
            seconds = date - self.clock_offset - time.monotonic() if date else int(header)
        except ValueError:
            return 0
        return max(0, min(seconds, MAX_RETRY_AFTER_SECONDS))


def _read(response: http.client.HTTPResponse, deadline: float) -> bytearray:
    """The socket's timeout applies to each read, so alone it would never end a trickle."""
    body = bytearray()
    while chunk := response.read1(2**16):
        body += chunk
        if time.monotonic() > deadline:
            raise TimeoutError("timed out")
        if len(body) > MAX_REPLY_BYTES:
            raise ValueError(f"the answer is over {MAX_REPLY_BYTES} bytes")
    if response.length:
        raise http.client.IncompleteRead(bytes(body), response.length)
    return body


def _decode(body: bytearray) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return None


def _parse_date(header: str) -> float | None:
    try:
        return mktime_tz(parts) if (parts := parsedate_tz(header)) else None
    except (ValueError, OverflowError):
        return None
