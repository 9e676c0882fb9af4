"""`guardcal plan NAME`: how much data a claim needs. No server is involved."""

from typing import Annotated

import typer

from guardcal.cli.common.calculators import answer, ask
from guardcal.cli.common.flags import AsJson, Budget, Confidence
from guardcal.cli.common.output import print_table, say
from guardcal.text.numbers import percent

app = typer.Typer(help="Work out how much data a claim needs.", no_args_is_help=True)


@app.command()
def benign_samples(
    budget: Budget = 0.02,
    confidence: Confidence = 0.95,
    allowed: Annotated[int | None, typer.Option(help="Outliers to allow.")] = None,
    n: Annotated[int | None, typer.Option(help="Benign scores at hand.")] = None,
    as_json: AsJson = False,
) -> None:
    """How many benign scores certify a budget, or what the ones at hand can certify."""
    from guardcal.domain.analysis.planning.benign import plan_benign_samples
    from guardcal.domain.analysis.questions import BenignSamplesQuestion
    from guardcal.text.rates import chance

    asked = ask(BenignSamplesQuestion, budget=budget, confidence=confidence, allowed=allowed, n=n)
    plan = plan_benign_samples(asked)
    answer(plan, as_json)
    if as_json:
        return
    say()
    print_table(
        ["Outliers allowed", "Scores needed", "Typical FPR", "5th percentile", "95th percentile"],
        (
            [row.allowed, f"{row.n:,}", *map(percent, (row.fpr.median, row.fpr.p05, row.fpr.p95))]
            for row in plan.table
        ),
    )
    usual = plan.percentile_rule
    say(
        f"\nThe usual percentile rule would allow {usual.allowed:,} of {plan.n:,}; its chance of "
        f"keeping the budget is {chance(usual.confidence)}."
    )


@app.command()
def precision(
    rate: Annotated[float, typer.Option(help="The rate that you expect, such as 0.015.")],
    half_width: Annotated[float, typer.Option(help="0.005 for ± 0.5 points.")],
    confidence: Confidence = 0.95,
    as_json: AsJson = False,
) -> None:
    """How many samples measure a rate to a given precision."""
    from guardcal.domain.analysis.planning.resolution import plan_precision
    from guardcal.domain.analysis.questions import PrecisionQuestion

    asked = ask(PrecisionQuestion, rate=rate, half_width=half_width, confidence=confidence)
    answer(plan_precision(asked), as_json)


@app.command()
def attack_samples(
    discordance: Annotated[
        float, typer.Option(help="The share of attacks on which two detectors disagree.")
    ],
    n: Annotated[int | None, typer.Option(help="Attacks at hand.")] = None,
    difference: Annotated[float | None, typer.Option(help="The gap in recall to detect.")] = None,
    confidence: Confidence = 0.95,
    as_json: AsJson = False,
) -> None:
    """How many attacks tell two detectors apart, or what the ones at hand can resolve."""
    from guardcal.domain.analysis.planning.resolution import plan_attack_samples
    from guardcal.domain.analysis.questions import AttackSamplesQuestion

    asked = ask(
        AttackSamplesQuestion,
        discordance=discordance,
        n=n,
        difference=difference,
        confidence=confidence,
    )
    answer(plan_attack_samples(asked), as_json)


@app.command()
def red_team(
    rate: Annotated[float | None, typer.Option(help="How often the behaviour shows.")] = None,
    cases: Annotated[int | None, typer.Option(help="Cases run for each plugin.")] = None,
    distinct_cases: Annotated[int | None, typer.Option(help="How many of them differ.")] = None,
    plugins: Annotated[int, typer.Option(help="Plugins in the run.")] = 1,
    grader_error: Annotated[
        float | None, typer.Option(help="How often the grader calls a safe answer a hit.")
    ] = None,
    confidence: Confidence = 0.95,
    as_json: AsJson = False,
) -> None:
    """How many cases rule a behaviour out, or what a clean run shows."""
    from guardcal.domain.analysis.planning.red_team import plan_red_team
    from guardcal.domain.analysis.questions import RedTeamQuestion

    asked = ask(
        RedTeamQuestion,
        rate=rate,
        cases=cases,
        distinct_cases=distinct_cases,
        plugins=plugins,
        grader_error=grader_error,
        confidence=confidence,
    )
    answer(plan_red_team(asked), as_json)


@app.command()
def daily_budget(
    daily_requests: Annotated[int, typer.Option(help="Benign requests a day.")],
    blocked_per_day: Annotated[float, typer.Option(help="How many of them may be blocked.")],
    confidence: Confidence = 0.95,
    as_json: AsJson = False,
) -> None:
    """The budget that a number of wrongly blocked requests a day comes to."""
    from guardcal.domain.analysis.planning.costs import plan_daily_budget
    from guardcal.domain.analysis.questions import DailyBudgetQuestion

    asked = ask(
        DailyBudgetQuestion,
        daily_requests=daily_requests,
        blocked_per_day=blocked_per_day,
        confidence=confidence,
    )
    answer(plan_daily_budget(asked), as_json)


@app.command()
def run_cost(
    requests: Annotated[int, typer.Option(help="Requests in one run.")],
    tokens: Annotated[float, typer.Option(help="Tokens in one request.")],
    price_per_million: Annotated[float, typer.Option(help="The price of a million tokens.")],
    runs_per_day: Annotated[float, typer.Option(help="Runs a day.")] = 1,
    as_json: AsJson = False,
) -> None:
    """What a test suite costs to run, and what a clean run shows."""
    from guardcal.domain.analysis.planning.costs import plan_run_cost
    from guardcal.domain.analysis.questions import RunCostQuestion

    asked = ask(
        RunCostQuestion,
        requests=requests,
        tokens=tokens,
        price_per_million=price_per_million,
        runs_per_day=runs_per_day,
    )
    answer(plan_run_cost(asked), as_json)
