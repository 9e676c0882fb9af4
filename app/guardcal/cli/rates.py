"""`guardcal rate` and `guardcal compare`: counts with their uncertainty. No server is involved."""

from dataclasses import asdict
from typing import Annotated

import typer

from guardcal.cli.common.calculators import answer, ask
from guardcal.cli.common.flags import AsJson, Confidence
from guardcal.cli.common.output import print_json, say
from guardcal.text.numbers import exact_percent, percent

Count = Annotated[int, typer.Argument(help="How many were flagged or caught.", show_default=False)]
Total = Annotated[int, typer.Argument(help="Out of how many.", show_default=False)]


def rate(
    count: Count,
    total: Total,
    confidence: Confidence = 0.95,
    daily_requests: Annotated[
        int | None, typer.Option(help="Also give the rate as requests a day.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """What COUNT out of TOTAL says about the true rate."""
    from guardcal.domain.analysis.comparison import checked_rate
    from guardcal.domain.analysis.questions import RateQuestion
    from guardcal.stats.rates import per_day

    ask(
        RateQuestion, count=count, total=total, confidence=confidence, daily_requests=daily_requests
    )
    found = checked_rate(count, total, confidence)
    daily = None if daily_requests is None else per_day(found, daily_requests)
    if as_json:
        print_json(asdict(found) | {"per_day": daily and asdict(daily)})
        return
    say(
        f"{count:,} of {total:,} is {percent(count / total)}. With {exact_percent(confidence)} "
        f"confidence, the true rate is from {percent(found.low)} to {percent(found.high)} "
        f"(two-sided, Wilson), or at most {percent(found.upper_bound)} (one-sided, exact)."
    )
    if daily:
        say(
            f"At {daily_requests:,} requests a day, that is {daily.expected:,.0f} a day "
            f"({daily.low:,.0f} to {daily.high:,.0f})."
        )


def compare(
    count_a: Count,
    total_a: Total,
    count_b: Count,
    total_b: Total,
    confidence: Confidence = 0.95,
    as_json: AsJson = False,
) -> None:
    """Is one rate higher than another? For rates from separate samples."""
    from guardcal.domain.analysis.comparison import compare_rates
    from guardcal.domain.analysis.questions import CompareQuestion

    asked = ask(
        CompareQuestion,
        count_a=count_a,
        total_a=total_a,
        count_b=count_b,
        total_b=total_b,
        confidence=confidence,
    )
    answer(compare_rates(asked), as_json)
