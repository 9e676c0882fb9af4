"""Limits on what requests hold in memory, shared so that no key can use one up."""

from collections import Counter
from collections.abc import Mapping

from guardcal.domain.access import ANONYMOUS, SHARE, Caller
from guardcal.domain.errors import OverShareError, UnavailableError


class Room:
    """A limit on one resource, such as bytes, that keys share. It has no lock of its own.

    A key may hold `limit`, less three quarters of what the other keys hold. So one that holds all
    it may leaves the next a quarter as much, and together they stay under 4/3 of `limit`. The
    operator always has that quarter.
    """

    def __init__(self, limit: int, too_much: str) -> None:
        self._limit, self._too_much = limit, too_much
        self._held = Counter[Caller]()
        self._total = 0

    def claim(self, caller: Caller, amount: int = 0) -> "Claim":
        claim = Claim(self, caller)
        claim.add(amount)
        return claim

    @property
    def held(self) -> Mapping[Caller, int]:
        return self._held

    def take(self, caller: Caller, amount: int, *, claimed: int = 0) -> None:
        """Add to a request's claim, of which it already has `claimed`."""
        own = self._held[caller]
        share = self._limit - SHARE * (self._total - own)
        if caller.is_operator:
            share = max(share, (1 - SHARE) * self._limit)
        # A request that is alone may pass the limit, or it could never be served.
        if own + amount > share and self._total > claimed:
            if own > claimed and caller is not ANONYMOUS:
                raise OverShareError(f"{self._too_much} for this key. Try again shortly.")
            raise UnavailableError(f"{self._too_much}. Try again shortly.")
        self._held[caller] = own + amount
        self._total += amount

    def give_back(self, caller: Caller, amount: int) -> None:
        self._total -= amount
        if left := self._held.pop(caller, 0) - amount:
            self._held[caller] = left


class Claim:
    """One request's part of a room, until its `with` block ends."""

    def __init__(self, room: Room, caller: Caller) -> None:
        self._room, self._caller, self._amount = room, caller, 0

    def add(self, amount: int) -> None:
        if amount > 0:
            self._room.take(self._caller, amount, claimed=self._amount)
            self._amount += amount

    def __enter__(self) -> "Claim":
        return self

    def __exit__(self, *_: object) -> None:
        if self._amount:
            self._room.give_back(self._caller, self._amount)
