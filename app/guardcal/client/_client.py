"""A client's life: its options, its guards, forks and exit."""

import atexit
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self, SupportsFloat

from ._cache_file import cache_path, load
from ._guard import Guard
from ._http import parse_address
from ._log import logger
from ._panel import Panel
from ._queue import Stats
from ._served import MALFORMED, Heard
from ._values import (
    Name,
    direction,
    finite,
    optional,
    panel_members,
    panel_name,
    positive,
    stream_name,
)
from ._worker import Options, Worker

DEFAULT_URL = "http://127.0.0.1:8000"

Flag = Literal["above", "below"]

_open_clients: set["Client"] = set()


class Client:
    """A process's link to the service. Make one, and share it between threads.

    `url` and `api_key` default to GUARDCAL_URL and GUARDCAL_API_KEY. Thresholds are refreshed
    about every `refresh_seconds` and, with `cache_dir`, survive a restart. `timeout` limits each
    request, a flush, and the flush at exit. At most `max_queue` scores wait to be posted.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
        refresh_seconds: float = 5,
        timeout: float = 5,
        max_queue: int = 100_000,
    ) -> None:
        key = (os.environ.get("GUARDCAL_API_KEY", "") if api_key is None else api_key).strip()
        if not (key.isascii() and key.isprintable()):
            raise ValueError("The guardcal API key holds characters that no key has.")
        self._options = Options(
            address=parse_address((url or os.environ.get("GUARDCAL_URL") or DEFAULT_URL).strip()),
            api_key=key,
            cache_dir=Path(cache_dir).expanduser().absolute() if cache_dir else None,
            refresh_seconds=positive(refresh_seconds, "refresh_seconds"),
            timeout=positive(timeout, "timeout"),
            max_queue=int(positive(max_queue, "max_queue")),
        )
        self._heard: dict[Name, Heard] = {}
        self._names: dict[Name, None] = {}
        self._start_worker()
        _open_clients.add(self)

    def __repr__(self) -> str:
        return f"<Client for {self._options.address.url}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def guard(
        self,
        source: str,
        *,
        detector: str = "default",
        fallback: SupportsFloat | None,
        flag: Flag | None = None,
        sample_rate: float = 1,
        enforced: bool = True,
    ) -> Guard:
        """A guard for one stream. Returns at once; its threshold is fetched in the background.

        `fallback` is the threshold while the service has given none; None flags nothing.
        `flag` is the risky side: left out, it is the policy's, and `above` until that is known.
        `sample_rate` is the share of scores to post, chosen at random. All are compared.
        `enforced` is what decisions say until the service has given the stream's mode.
        """
        name = stream_name(source, detector)
        threshold = optional(fallback, "fallback")
        side = None if flag is None else direction(flag)
        guard = Guard(self, name, threshold, side, _share(sample_rate), _switch(enforced))
        self._follow(name)
        return guard

    def panel(
        self,
        source: str,
        name: str,
        *,
        fallback: Mapping[str, SupportsFloat | None] | None,
        flag: Flag | Mapping[str, Flag] | None = None,
        sample_rate: float = 1,
        enforced: bool = True,
    ) -> Panel:
        """A guard for detectors that share one budget, as the service's panel `name` lists them.

        `fallback` names the members, each with its threshold while the service has given none.
        None flags nothing, and takes the members from the first check.
        `flag` is one side for all members, or a side for some. The rest is as in `guard`.
        """
        followed, thresholds = panel_name(source, name), {}
        if fallback is not None:
            if not isinstance(fallback, Mapping):
                raise ValueError(f"fallback must map each member to a threshold; got {fallback!r}")
            for member in panel_members(fallback, "fallback"):
                thresholds[member] = optional(fallback[member], "fallback")
        sides: str | dict[str, str] | None
        if isinstance(flag, Mapping):
            sides = {member: direction(side) for member, side in flag.items()}
            if thresholds and (unknown := sides.keys() - thresholds.keys()):
                raise ValueError(f"flag must name only members in fallback; got {unknown}")
        else:
            sides = None if flag is None else direction(flag)
        panel = Panel(self, followed, thresholds, sides, _share(sample_rate), _switch(enforced))
        self._follow(followed)
        return panel

    def flush(self, timeout: float | None = None) -> bool:
        """Post what is queued, then fetch thresholds that cover it. Blocks for at most `timeout`.

        Returns whether all of that was done, with nothing dropped. What is left is retried later.
        """
        seconds = self._options.timeout if timeout is None else finite(timeout, "timeout")
        return self._worker.flush(time.monotonic() + seconds)

    def close(self, timeout: float | None = None) -> None:
        """Flush and stop. Guards still answer afterwards, with the thresholds that they have."""
        if self not in _open_clients:
            return
        self._worker.closing = True
        try:
            self.flush(timeout)
        finally:
            _open_clients.discard(self)
            self._worker.stop()
        if queued := self.stats().queued:
            logger.warning("guardcal: Closed with %d scores not confirmed by the service.", queued)

    def stats(self) -> Stats:
        return self._worker.queue.stats()

    def _start_worker(self) -> None:
        self._worker = Worker(self._options, self._heard, self._names)
        self._worker.start()

    def _follow(self, name: Name) -> None:
        if name not in self._names:
            if self._options.cache_dir:
                self._load(self._options.cache_dir, name)
            self._names[name] = None
            self._worker.wake()

    def _load(self, directory: Path, name: Name) -> None:
        try:
            self._heard.setdefault(name, load(directory, name))
        except FileNotFoundError:
            pass
        except (OSError, *MALFORMED) as error:
            logger.warning(
                "guardcal: Ignoring %s (%s: %s). %s starts on its fallback.",
                cache_path(directory, name),
                type(error).__name__,
                error,
                name,
            )


def _share(sample_rate: float) -> float:
    rate = finite(sample_rate, "sample_rate")
    if not 0 <= rate <= 1:
        raise ValueError(f"sample_rate must be from 0 to 1; got {sample_rate}")
    return rate


def _switch(enforced: bool) -> bool:
    if type(enforced) is not bool:
        raise ValueError(f"enforced must be True or False; got {enforced!r}")
    return enforced


def _restart_in_child() -> None:
    """A child keeps the thresholds. The queued scores are its parent's to post, and the old
    worker's locks may be held by threads that the child does not have."""
    for client in list(_open_clients):
        client._start_worker()


@atexit.register
def _close_at_exit() -> None:
    start = time.monotonic()
    for client in sorted(_open_clients, key=lambda client: not client.stats().queued):
        # The limits run together, and with no scores to save there is nothing to wait for.
        left = start + client._options.timeout - time.monotonic()
        client.close(left if client.stats().queued else 0)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_in_child)
