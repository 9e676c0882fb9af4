"""One attack suite for all of a detector's streams."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from fastapi import APIRouter, Query
from pydantic import BaseModel, Field, model_validator

from guardcal.domain.names import DEFAULT_DETECTOR, DEFAULT_MAX_TEXT_LENGTH, DetectorName, Text
from guardcal.runtime.commands.attacks import set_suite
from guardcal.runtime.queries.attacks import suite_of
from guardcal.storage.attack_suites import AttackSuite
from guardcal.web.dependencies import Operator, TheService
from guardcal.web.fields import STRICT_KEYS, StrictFinite

router = APIRouter(tags=["Attack suites"])

_Detector = Annotated[DetectorName, Query(description="What scored the attacks, with its version.")]
_Id = Annotated[Text, Field(max_length=DEFAULT_MAX_TEXT_LENGTH)]


class SuiteBody(BaseModel):
    """`GET /v1/diff` pairs two suites by `ids`, one for each score, or else by position."""

    model_config = STRICT_KEYS

    scores: list[StrictFinite] = Field(min_length=1, fail_fast=True)
    ids: Annotated[list[_Id], Field(fail_fast=True)] | None = None

    @model_validator(mode="after")
    def _an_id_each(self) -> Self:
        if self.ids is not None and not len(self.scores) == len(self.ids) == len(set(self.ids)):
            raise ValueError("needs one id for each score, and no id twice")
        return self


@dataclass(frozen=True)
class StoredSuite:
    detector: str
    scores: list[float]
    ids: list[str] | None


@dataclass(frozen=True)
class SuiteReceipt:
    """`streams` is how many the detector has. They are recalibrated in the background."""

    detector: str
    count: int
    streams: int


@router.put("/v1/attacks")
def replace_attacks(
    body: SuiteBody, caller: Operator, service: TheService, detector: _Detector = DEFAULT_DETECTOR
) -> SuiteReceipt:
    """Replace the attacks that count for each of the detector's streams with none of its own."""
    suite = AttackSuite(np.array(body.scores, np.float64), body.ids)
    return SuiteReceipt(detector, len(body.scores), set_suite(service, detector, suite, caller))


@router.get("/v1/attacks")
def get_attacks(
    _: Operator, service: TheService, detector: _Detector = DEFAULT_DETECTOR
) -> StoredSuite:
    """The detector's attack suite."""
    suite = suite_of(service, detector)
    return StoredSuite(detector, suite.scores.tolist(), suite.ids)


@router.delete("/v1/attacks", status_code=204)
def delete_attacks(
    caller: Operator, service: TheService, detector: _Detector = DEFAULT_DETECTOR
) -> None:
    """Delete the detector's suite. Attacks that were posted to a stream stay."""
    set_suite(service, detector, None, caller)
