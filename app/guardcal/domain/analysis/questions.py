"""What the calculators may be asked. The API and the command line share these bounds."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

MOST = 10**12
LEAST_SHARE = 1e-9

Share = Annotated[float, Field(ge=LEAST_SHARE, lt=1)]
Confidence = Annotated[float, Field(ge=0.5, le=0.999999999)]
Count = Annotated[int, Field(ge=0, le=MOST)]
Size = Annotated[int, Field(ge=1, le=MOST)]
Amount = Annotated[float, Field(ge=0, le=MOST)]


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class BenignSamplesQuestion(Question):
    budget: Share = Field(0.02, description="The highest acceptable false-positive rate.")
    confidence: Confidence = 0.95
    allowed: Annotated[int, Field(ge=0, le=10**6)] | None = Field(
        None, description="Benign scores allowed above the threshold. Not with `n`."
    )
    n: Size | None = Field(None, description="Benign scores at hand. Not with `allowed`.")


class PrecisionQuestion(Question):
    rate: Share = Field(description="The rate that you expect.")
    half_width: Share = Field(description="The precision wanted: 0.005 for ± 0.5 points.")
    confidence: Confidence = 0.95


class AttackSamplesQuestion(Question):
    discordance: float = Field(
        ge=LEAST_SHARE, le=1, description="The share of attacks on which two detectors disagree."
    )
    n: Size | None = Field(None, description="Attacks at hand. Not with `difference`.")
    difference: Share | None = Field(None, description="The gap in recall to detect.")
    confidence: Confidence = 0.95


class RedTeamQuestion(Question):
    rate: Share | None = Field(None, description="How often a case triggers the behaviour.")
    cases: Size | None = Field(None, description="Cases run for each plugin.")
    distinct_cases: Size | None = Field(None, description="How many of them differ.")
    plugins: Size = 1
    grader_error: float | None = Field(
        None, ge=0, lt=1, description="How often the grader calls a safe answer a hit."
    )
    confidence: Confidence = 0.95


class DailyBudgetQuestion(Question):
    daily_requests: Size
    blocked_per_day: float = Field(ge=0.001, le=MOST)
    confidence: Confidence = 0.95


class RunCostQuestion(Question):
    requests: Size
    tokens: Amount
    price_per_million: Amount
    runs_per_day: Amount = 1


class CompareQuestion(Question):
    count_a: Count
    total_a: Size
    count_b: Count
    total_b: Size
    confidence: Confidence = 0.95


class RateQuestion(Question):
    count: Count
    total: Size
    confidence: Confidence = 0.95
    daily_requests: Size | None = None
