"""The calculators. They read nothing that is stored, so they need no key."""

from typing import Annotated

from fastapi import APIRouter, Query

from guardcal.domain.analysis import questions
from guardcal.domain.analysis.comparison import Comparison, compare_rates
from guardcal.domain.analysis.planning import benign, red_team, resolution

router = APIRouter(tags=["Planning"])


@router.get("/v1/plan/benign-samples")
async def plan_benign_samples(
    asked: Annotated[questions.BenignSamplesQuestion, Query()],
) -> benign.BenignSamplesPlan:
    """How many benign scores certify a budget, or what `n` of them can certify."""
    return benign.plan_benign_samples(asked)


@router.get("/v1/plan/precision")
async def plan_precision(
    asked: Annotated[questions.PrecisionQuestion, Query()],
) -> resolution.PrecisionPlan:
    """How many samples measure a rate to a given precision."""
    return resolution.plan_precision(asked)


@router.get("/v1/plan/attack-samples")
async def plan_attack_samples(
    asked: Annotated[questions.AttackSamplesQuestion, Query()],
) -> resolution.AttackSamplesPlan:
    """How many attacks tell two detectors apart. Give either `n` or `difference`."""
    return resolution.plan_attack_samples(asked)


@router.get("/v1/plan/red-team")
async def plan_red_team(
    asked: Annotated[questions.RedTeamQuestion, Query()],
) -> red_team.RedTeamPlan:
    """How many cases rule a behaviour out, or what a clean run shows. Give `rate` or `cases`."""
    return red_team.plan_red_team(asked)


@router.get("/v1/rate/compare")
async def compare(asked: Annotated[questions.CompareQuestion, Query()]) -> Comparison:
    """Is rate a higher than rate b? The two must come from separate samples."""
    return compare_rates(asked)
