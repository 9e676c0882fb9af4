"""The audits, on stored streams."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter
from pydantic import ConfigDict, Field

from guardcal.domain.access import EVERY_SOURCE, Caller, Selection
from guardcal.domain.analysis.audits import rules, transfer
from guardcal.domain.analysis.audits.samples import pool
from guardcal.domain.analysis.questions import Question, Size
from guardcal.domain.names import DEFAULT_DETECTOR, DetectorName, SourceGlob
from guardcal.runtime.queries.audits import scores_to_audit
from guardcal.runtime.service import Service
from guardcal.storage.scores.audit_samples import SourceRead, StoredAuditScores
from guardcal.web.dependencies import Admin, TheService
from guardcal.web.turns import audit

router = APIRouter(tags=["Audits"])


class Streams(Question):
    model_config = ConfigDict(strict=True)

    detector: DetectorName = DEFAULT_DETECTOR
    sources: Annotated[list[SourceGlob], Field(min_length=1, max_length=100)] = Field(
        [EVERY_SOURCE], description="Names, in which * stands for any characters."
    )
    newest: Size | None = Field(
        None, description="Use only so many benign scores of each source. By default, all."
    )


class TransferBody(transfer.TransferQuestion, Streams):
    pass


class RulesBody(rules.RulesQuestion, Streams):
    pass


@dataclass(frozen=True)
class StoredTransferAudit(transfer.TransferAudit):
    """`folds` are in order of measured FPR, worst first."""

    detector: str
    sources: list[SourceRead]


@dataclass(frozen=True)
class StoredRulesAudit(rules.RulesAudit):
    """`expected_gap`, from `low` to `high`, is the recall that the loose rule should add."""

    detector: str
    sources: list[SourceRead]


@router.post("/v1/audits/transfer")
@audit
def audit_transfer(body: TransferBody, caller: Admin, service: TheService) -> StoredTransferAudit:
    """How each source fares under a threshold chosen from the others. Stores nothing."""
    found = _read(service, caller, body)
    result = transfer.audit_transfer(found.samples, body, found.flag)
    return StoredTransferAudit(**vars(result), detector=body.detector, sources=found.sources)


@router.post("/v1/audits/rules")
@audit
def audit_rules(body: RulesBody, caller: Admin, service: TheService) -> StoredRulesAudit:
    """What allowing more outliers buys in recall, with the sources pooled. Stores nothing."""
    body.check_order()
    found = _read(service, caller, body)
    result = rules.audit_rules(pool(found.samples.values()), body, found.flag)
    return StoredRulesAudit(**vars(result), detector=body.detector, sources=found.sources)


def _read(service: Service, caller: Caller, body: Streams) -> StoredAuditScores:
    visible = Selection(caller.sources, detector=body.detector, panels=False)
    return scores_to_audit(service, visible, body.sources, body.newest)
