"""`guardcal diff`: whether a new detector would be worse than the old, source by source."""

from collections import defaultdict
from typing import Annotated, Any

import typer

from guardcal.cli.common.flags import AsJson, OnlySource
from guardcal.cli.common.output import print_json, print_table, say
from guardcal.cli.common.remote import call
from guardcal.text.numbers import percent

_ORDER = ("worse", "inconclusive", "better")


def diff(
    old: Annotated[str, typer.Argument(help="The detector in use.", show_default=False)],
    new: Annotated[str, typer.Argument(help="The one that would replace it.", show_default=False)],
    source: OnlySource = None,
    confidence: Annotated[float, typer.Option(help="For all the sources together.")] = 0.95,
    as_json: AsJson = False,
) -> None:
    """Compare two detectors on the same requests, each at the threshold that it serves."""
    reply = call("GET", "/v1/diff", old=old, new=new, source=source, confidence=confidence)
    if as_json:
        return print_json(reply)
    if sources := sorted(reply["sources"], key=lambda each: _ORDER.index(each["verdict"])):
        headers = ("Pairs", "Only old", "Only new", "Both", "Benign flagged", "Attacks caught")
        rows = (
            (
                each["source"],
                *(f"{each[count]:,}" for count in ("pairs", "only_old", "only_new", "both")),
                _rates(each),
                _rates(each["recall"]),
                each["verdict"],
            )
            for each in sources
        )
        print_table(("Source", *headers, "Verdict"), rows)
        say()
    left_out = defaultdict(list)
    for each in reply["not_compared"]:
        left_out[each["reason"]].append(each["source"])
    for reason, names in left_out.items():
        say(f"Not compared, since {reason}: {', '.join(names)}.")
    return say(reply["statement"])


def _rates(rates: dict[str, Any] | None) -> str | None:
    if not rates or not rates["pairs"]:
        return None
    shown = "" if rates["change"] == "inconclusive" else f", {rates['change']}"
    return f"{percent(rates['old_rate'])} to {percent(rates['new_rate'])}{shown}"
