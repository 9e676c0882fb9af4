"""Splitting a post to many streams into what each stream's own route would have been sent."""

from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import to_json

from guardcal.domain.errors import InvalidInputError, TooLargeError
from guardcal.domain.names import DEFAULT_DETECTOR, DetectorName, ShortName, SourceName, StreamName
from guardcal.domain.panels import detector_of
from guardcal.web.api.bodies.panel_requests import RequestsBody
from guardcal.web.api.bodies.scores import ScoresBody
from guardcal.web.problems import explain

MAX_BATCHES = 10_000

Fields = dict[str, msgspec.Raw]
"""A batch, with each value still in JSON."""

_STRICT = ConfigDict(extra="forbid", strict=True)


class _Source(BaseModel):
    """What a batch's own route takes from the URL and the headers."""

    model_config = _STRICT

    source: SourceName
    idempotency_key: str | None = Field(
        None, description="A retry with the same key and scores counts once."
    )


class StreamAddress(_Source):
    detector: DetectorName = DEFAULT_DETECTOR

    @property
    def stream(self) -> StreamName:
        return StreamName(self.source, self.detector)


class PanelAddress(_Source):
    panel: ShortName

    @property
    def stream(self) -> StreamName:
        return StreamName(self.source, detector_of(self.panel))


class PanelBatch(RequestsBody, PanelAddress):
    """One source's requests to a panel."""


class StreamBatch(ScoresBody, StreamAddress):
    """One stream's scores."""


class BatchesBody(BaseModel):
    """Each batch is stored whole or not at all, whatever becomes of the others."""

    model_config = ConfigDict(extra="forbid")

    batches: list[StreamBatch | PanelBatch] = Field(min_length=1, max_length=MAX_BATCHES)


class _Outline(BaseModel):
    model_config = _STRICT

    batches: list[Any] = Field(min_length=1)


class _Unread(msgspec.Struct, forbid_unknown_fields=True):
    batches: Annotated[list[Fields], msgspec.Meta(min_length=1)]


_UNREAD = msgspec.json.Decoder(_Unread)
_KNOWN = {kind: set(kind.model_fields) for kind in (StreamBatch, PanelBatch)}
_ADDRESS_FIELDS = (*StreamAddress.model_fields, "panel")


def split(body: bytes) -> Sequence[Fields | None]:
    """The batches, not yet validated. None stands for one that is not an object."""
    batches: Sequence[Fields | None]
    try:
        batches = _UNREAD.decode(body).batches
    except (ValueError, RecursionError):
        batches = _split_slowly(body)
    if len(batches) > MAX_BATCHES:
        raise TooLargeError(
            f"batches: has {len(batches):,} items; the limit is {MAX_BATCHES:,} a request."
        )
    return batches


def _split_slowly(body: bytes) -> list[Fields | None]:
    """Pydantic words a fault better. It also reads NaN, which should refuse only its own batch."""
    try:
        batches = _Outline.model_validate_json(body).batches
    except ValidationError as error:
        raise InvalidInputError(explain(error.errors(), _Outline)) from None
    return [
        {name: msgspec.Raw(to_json(value)) for name, value in batch.items()}
        if isinstance(batch, dict)
        else None
        for batch in batches
    ]


def addressed(fields: Fields | None) -> tuple[StreamAddress | PanelAddress, bytes]:
    """Where a batch goes, and the rest of it as the body of a post to that stream alone."""
    if fields is None:
        raise InvalidInputError("A batch must be an object, with a source and scores.")
    whole = PanelBatch if "panel" in fields else StreamBatch
    if unknown := [name for name in fields if name not in _KNOWN[whole]]:
        faults = ({"type": "extra_forbidden", "loc": [name]} for name in unknown)
        raise InvalidInputError(explain(faults, whole))
    where = {name: fields.pop(name) for name in _ADDRESS_FIELDS if name in fields}
    kind: type[StreamAddress | PanelAddress] = PanelAddress if "panel" in where else StreamAddress
    try:
        address = kind.model_validate_json(msgspec.json.encode(where))
    except ValidationError as error:
        raise InvalidInputError(explain(error.errors())) from None
    return address, msgspec.json.encode(fields)
