"""Who may do what, to which sources."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from guardcal.domain.errors import ForbiddenError
from guardcal.domain.names import StreamName, matches

EVERY_SOURCE = "*"
KEY_PREFIX = "gck_"
HIDDEN = "(hidden)"
"""What a scoped key reads in place of a pattern, which may name other tenants."""
SHARE = 0.75
"""The share of a common limit that one key may take, of what the other keys leave."""

Scope = Literal["read", "write", "admin"]


@dataclass(frozen=True)
class Grant:
    """What a new key is to be."""

    name: str
    scopes: tuple[Scope, ...]
    sources: tuple[str, ...]


@dataclass(frozen=True)
class Key:
    id: int
    name: str
    scopes: tuple[Scope, ...]
    sources: tuple[str, ...]
    created_at: datetime


@dataclass(frozen=True)
class Caller:
    name: str
    scopes: tuple[Scope, ...] = ("admin",)
    sources: tuple[str, ...] = (EVERY_SOURCE,)
    key_id: int | None = None
    """Tells issued keys apart, since their names need not."""

    def has(self, scope: Scope) -> bool:
        return scope in self.scopes or "admin" in self.scopes

    def sees(self, source: str) -> bool:
        return _matches(source, self.sources)

    @property
    def sees_everything(self) -> bool:
        return EVERY_SOURCE in self.sources

    @property
    def is_operator(self) -> bool:
        return self.has("admin") and self.sees_everything

    def view_of(self, policy: Mapping[str, Any]) -> dict[str, Any]:
        """Some fields of a policy, as far as this caller may read them."""
        if self.sees_everything or policy.get("borrow_from") is None:
            return dict(policy)
        return {**policy, "borrow_from": HIDDEN}

    def require(self, scope: Scope, source: str | None = None) -> None:
        if not self.has(scope):
            held = " and ".join(self.scopes)
            raise ForbiddenError(f"This needs the {scope} scope; the key has {held}.")
        if source is not None and not self.sees(source):
            covered = ", ".join(self.sources)
            raise ForbiddenError(f"The key does not cover source {source}; it covers {covered}.")

    def require_operator(self) -> None:
        """For what reaches across tenants: keys, and the policies that streams inherit."""
        self.require("admin")
        if not self.sees_everything:
            raise ForbiddenError("This needs an admin key that covers every source.")


ADMIN = Caller("admin")
ANONYMOUS = Caller("anonymous")
"""Everyone, when the service runs without keys."""
THE_SERVICE = Caller("guardcal")
"""The actor of an event that no one asked for at the time, such as a pin's expiry."""


@dataclass(frozen=True)
class Selection:
    """The streams that a listing covers: what the caller may see, narrowed by its filters."""

    patterns: tuple[str, ...] = (EVERY_SOURCE,)
    source: str | None = None
    """A name or a pattern."""
    detector: str | None = None
    panels: bool | None = None
    """True for panels alone, and False for all but them. A name does not tell which it is."""

    def covers(self, name: StreamName) -> bool:
        return (
            (self.source is None or matches(name.source, self.source))
            and self.detector in (None, name.detector)
            and _matches(name.source, self.patterns)
        )


def digest_of(secret: str) -> bytes:
    """Keys are 256 random bits, so a slow password hash would add nothing."""
    return hashlib.sha256(secret.encode()).digest()


def _matches(source: str, patterns: tuple[str, ...]) -> bool:
    return EVERY_SOURCE in patterns or any(matches(source, pattern) for pattern in patterns)
