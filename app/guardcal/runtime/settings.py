"""Every setting, read from GUARDCAL_* environment variables."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Annotated, Any

from pydantic import Field, HttpUrl, Json, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from guardcal.domain.calibration.state import Tuning
from guardcal.domain.errors import InvalidInputError
from guardcal.domain.names import (
    DEFAULT_MAX_CLOCK_SKEW_SECONDS,
    DEFAULT_MAX_TAGS,
    DEFAULT_MAX_TEXT_LENGTH,
)
from guardcal.domain.stream_limits import StreamLimits
from guardcal.workflows.announce import Audience
from guardcal.workflows.channels.channel import Channel, by_destination
from guardcal.workflows.channels.signing import SHORTEST_KEY_BYTES, SigningSecret, signing_key
from guardcal.workflows.channels.tell import Destination
from guardcal.workflows.channels.webhook import Webhook
from guardcal.workflows.prune import Retention

MIB = 2**20
DAY = 86_400

Count = Annotated[int, Field(gt=0, le=2**40)]
Seconds = Annotated[float, Field(ge=0, le=36_500 * DAY)]
Interval = Annotated[float, Field(gt=0, le=DAY)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="GUARDCAL_", env_ignore_empty=True, frozen=True)

    database_url: SecretStr = SecretStr("sqlite:///guardcal.db")
    database_connections: Count = 8
    public_url: HttpUrl = HttpUrl("http://127.0.0.1:8000")

    admin_key: SecretStr | None = None
    allow_no_auth: bool = False
    allowed_hosts: str = ""

    webhook_url: HttpUrl | None = Field(default=None, repr=False)
    webhook_secret: SigningSecret | None = None
    webhook_timeout_seconds: Interval = 15
    channels: Annotated[Json[list[Channel]], NoDecode] = Field(default=[], validate_default=False)
    group_seconds: Seconds = 10

    max_body_bytes: Count = 16 * MIB
    max_scores_per_request: Count = 100_000
    max_tags: Count = DEFAULT_MAX_TAGS
    # Postgres cannot index an id of more than about 2,700 bytes.
    max_text_length: Annotated[int, Field(gt=0, le=600)] = DEFAULT_MAX_TEXT_LENGTH
    max_clock_skew_seconds: Seconds = DEFAULT_MAX_CLOCK_SKEW_SECONDS
    max_streams: Count = 10_000
    max_streams_per_key: Count | None = None
    max_pending_scores: Count = 500_000
    max_pending_bytes: Count = 64 * MIB
    max_slow_reads: Count = 128
    max_metric_streams: Count = 1_000
    window_cache_bytes: Count = 300 * MIB

    publish_seconds: Seconds = 5
    drift_resolve_seconds: Seconds = DAY

    keep_scores_seconds: Seconds = 35 * DAY
    keep_history_seconds: Seconds = 90 * DAY
    keep_totals_seconds: Seconds = 400 * DAY
    keep_idempotency_keys_seconds: Seconds = DAY
    keep_deliveries_seconds: Seconds = 3 * DAY
    keep_attacks: Count = 100_000
    prune_seconds: Interval = 600

    @property
    def tuning(self) -> Tuning:
        publish_every, calm = _spans(self.publish_seconds, self.drift_resolve_seconds)
        return Tuning(publish_every, calm, self.keep_attacks)

    @property
    def stream_limits(self) -> StreamLimits:
        return StreamLimits(self.max_streams, self.max_streams_per_key)

    @property
    def audience(self) -> Audience:
        base_url = str(self.public_url).rstrip("/")
        return Audience(base_url, self.webhook_url is not None, self.channels)

    @property
    def retention(self) -> Retention:
        return Retention(
            *_spans(
                self.keep_scores_seconds,
                self.keep_history_seconds,
                self.keep_idempotency_keys_seconds,
                self.keep_deliveries_seconds,
                self.keep_totals_seconds,
            )
        )

    @property
    def webhook(self) -> Webhook | None:
        if self.webhook_url is None:
            return None
        secret = signing_key(self.webhook_secret)
        return Webhook(str(self.webhook_url), secret, *_spans(self.webhook_timeout_seconds))

    @property
    def destinations(self) -> list[Destination]:
        waits = self.webhook_timeout_seconds, self.group_seconds, self.keep_deliveries_seconds
        return [
            Destination(name, channel, self.audience.base_url, *_spans(*waits))
            for name, channel in by_destination(self.channels).items()
        ]

    def cautions(self) -> Iterator[str]:
        """Settings that are allowed, but probably not meant."""
        secrets = {
            f"The secret of channel {each.name}": each.channel.secret for each in self.destinations
        }
        for name, secret in ({"GUARDCAL_WEBHOOK_SECRET": self.webhook_secret} | secrets).items():
            if (key := signing_key(secret)) and len(key) < SHORTEST_KEY_BYTES:
                yield (
                    f"{name} is short: it has {len(key)} bytes, and Standard Webhooks asks for 24 "
                    "to 64. Make one with: echo whsec_$(openssl rand -base64 32)"
                )
        if self.webhook_url and self.webhook_url.host == "hooks.slack.com":
            yield "Slack refuses what GUARDCAL_WEBHOOK_URL is sent. Put it in GUARDCAL_CHANNELS."


def load_settings(**overrides: Any) -> Settings:
    try:
        return Settings(**overrides)
    except ValidationError as error:
        # Not pydantic's own text, which quotes the value: that may be a secret.
        faults = (f"{_place(*e['loc'])}: {e['msg']}." for e in error.errors())
        raise InvalidInputError(" ".join(faults)) from None


def _place(setting: str | int, *within: str | int) -> str:
    parts = (f"entry {part + 1}" if isinstance(part, int) else part for part in within)
    return ", ".join([f"GUARDCAL_{str(setting).upper()}", *parts])


def _spans(*seconds: float) -> list[timedelta]:
    return [timedelta(seconds=span) for span in seconds]
