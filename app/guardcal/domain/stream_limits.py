"""Who may create how many streams."""

from dataclasses import dataclass

from guardcal.domain.access import SHARE, Caller
from guardcal.domain.errors import ConflictError
from guardcal.domain.names import StreamName

OPERATORS_PART = 0.05
"""The share of the limit on streams that only an operator's key may use."""


@dataclass(frozen=True)
class StreamLimits:
    total: int
    per_key: int | None = None
    """For a scoped key. None is a `SHARE` of what the others leave."""

    def check(self, name: StreamName, caller: Caller, stored: int, own: int) -> None:
        """Refuse a new stream, given how many are stored and how many of those the key created."""
        if stored >= self.total:
            reason = f"the service has its limit of {self.total:,} streams"
        elif stored >= self.total * (1 - OPERATORS_PART) and not caller.is_operator:
            reason = f"the last of the limit of {self.total:,} streams are kept for the operator"
        elif not caller.sees_everything and own >= (
            self.per_key or SHARE * (self.total - stored + own)
        ):
            raise ConflictError(
                f"Cannot create {name}: this key has its share of {own:,} streams. "
                "Delete one, or raise GUARDCAL_MAX_STREAMS_PER_KEY."
            )
        else:
            return
        raise ConflictError(
            f"Cannot create {name}: {reason}. Delete one, or raise GUARDCAL_MAX_STREAMS."
        )
