"""One entry of GUARDCAL_CHANNELS: where messages go, and which alerts they cover."""

import hashlib
from collections.abc import Sequence
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, HttpUrl, SecretStr, model_validator

from guardcal.domain.access import EVERY_SOURCE
from guardcal.domain.alerts import Alert, Severity
from guardcal.domain.names import SourceGlob, matches
from guardcal.workflows.channels.signing import SigningSecret

ChannelKind = Literal["slack", "pagerduty", "webhook"]


class Channel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    kind: ChannelKind
    url: HttpUrl = Field(repr=False)
    source: SourceGlob = EVERY_SOURCE
    severity: Severity = "warning"
    """The lowest severity that it is told of."""
    routing_key: SecretStr | None = None
    secret: SigningSecret | None = None

    @model_validator(mode="after")
    def _has_its_kinds_fields(self) -> Self:
        if (self.kind == "pagerduty") != bool(self.routing_key):
            raise ValueError("a pagerduty channel needs a routing_key, and no other kind takes one")
        if self.secret and self.kind != "webhook":
            raise ValueError("only a webhook channel takes a secret")
        return self

    @property
    def id(self) -> str:
        """A digest of the destination, so that entries may be reordered or share one.

        Passwords are left out of it: unlike a token, one could be guessed from a digest.
        """
        url, key = self.url, self.routing_key and self.routing_key.get_secret_value()
        destination = (self.kind, url.host, url.port, url.path, url.query, key)
        return hashlib.sha256(repr(destination).encode()).hexdigest()[:32]

    def covers(self, alert: Alert) -> bool:
        urgent_enough = self.severity == "warning" or alert.severity == "critical"
        return urgent_enough and matches(alert.source, self.source)


def by_destination(channels: Sequence[Channel]) -> dict[str, Channel]:
    """The first entry for each destination, under a name for logs, such as "2 (slack)"."""
    ids = [channel.id for channel in channels]
    return {f"{i + 1} ({c.kind})": c for i, c in enumerate(channels) if ids.index(c.id) == i}
