"""Every setting, read from GUARDCAL_* environment variables."""

import base64
from datetime import timedelta
from typing import Annotated, Any

from pydantic import Field, HttpUrl, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from guardcal.domain.calibration.state import Tuning
from guardcal.domain.errors import InvalidInputError
from guardcal.domain.names import (
    DEFAULT_MAX_CLOCK_SKEW_SECONDS,
    DEFAULT_MAX_TAGS,
    DEFAULT_MAX_TEXT_LENGTH,
)
from guardcal.domain.stream_limits import StreamLimits
from guardcal.workflows.announce import Audience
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
    webhook_secret: SecretStr | None = None
    webhook_timeout_seconds: Interval = 15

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

    @field_validator("webhook_secret")
    @classmethod
    def _decodable(cls, secret: SecretStr | None) -> SecretStr | None:
        if secret and not _signing_key(secret):
            raise ValueError("must be whsec_ followed by base64")
        return secret

    @property
    def tuning(self) -> Tuning:
        publish_every, calm = _spans(self.publish_seconds, self.drift_resolve_seconds)
        return Tuning(publish_every, calm, self.keep_attacks)

    @property
    def stream_limits(self) -> StreamLimits:
        return StreamLimits(self.max_streams, self.max_streams_per_key)

    @property
    def audience(self) -> Audience:
        return Audience(str(self.public_url).rstrip("/"), self.webhook_url is not None)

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
        secret = _signing_key(self.webhook_secret) if self.webhook_secret else None
        return Webhook(str(self.webhook_url), secret, *_spans(self.webhook_timeout_seconds))


def load_settings(**overrides: Any) -> Settings:
    try:
        return Settings(**overrides)
    except ValidationError as error:
        # Not pydantic's own text, which quotes the value: that may be a secret.
        faults = (f"GUARDCAL_{str(e['loc'][0]).upper()}: {e['msg']}." for e in error.errors())
        raise InvalidInputError(" ".join(faults)) from None


def _spans(*seconds: float) -> list[timedelta]:
    return [timedelta(seconds=span) for span in seconds]


def _signing_key(secret: SecretStr) -> bytes | None:
    try:
        return base64.b64decode(secret.get_secret_value().removeprefix("whsec_"), validate=True)
    except ValueError:
        return None
