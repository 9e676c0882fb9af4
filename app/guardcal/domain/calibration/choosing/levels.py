"""Levels: more budgets on a stream's one window, each with a threshold of its own."""

from dataclasses import replace
from datetime import datetime
from itertools import product

from guardcal.domain.calibration.choosing.certification import worth
from guardcal.domain.calibration.choosing.choice import Choice, choose
from guardcal.domain.calibration.choosing.hourly import for_this_hour
from guardcal.domain.calibration.state import State, Stream
from guardcal.domain.calibration.window import Basis, Evidence
from guardcal.domain.policy import MAIN


def with_levels(
    main: Choice, state: State, evidence: Evidence, basis: Basis, now: datetime
) -> Choice:
    """`basis` is the window's, with groups set aside at the main budget."""
    levels, ceilings = {}, state.decisions.ceilings(now)
    tightened = main.reason == "drift" and main.certificate.risk is not None
    for name, budget in sorted(state.policy.levels.items()):
        policy = replace(state.policy, budget=budget, min_recall=None)
        own = replace(basis, effective_n=worth(basis.window, budget))
        choice = choose(policy, state, evidence, own, now, name)
        if tightened and not any(name in ceiling.risks for ceiling in ceilings):
            # It had no threshold before the drift, and must not get its first from a flood.
            choice = replace(choice, status="held", reason="drift", risk=None)
        levels[name] = for_this_hour(choice, policy, state, evidence, now, name)
    return replace(main, parts=levels) if levels else main


def served_levels(stream: Stream, choice: Choice, now: datetime) -> dict[str, Choice]:
    """After pins, and in order: a smaller budget never has a stricter threshold.

    Levels make way for a pin beyond them, and then, working outwards from it, for the main
    threshold, which no level moves.
    """
    budgets, main = stream.policy.levels, pinned_or(choice, stream, MAIN, now)
    served = {name: pinned_or(choice.parts[name], stream, name, now) for name in sorted(budgets)}
    rising = sorted((n for n in served if served[n].risk is not None), key=budgets.__getitem__)
    larger = [name for name in rising if budgets[name] > stream.policy.budget]
    pinned = [name for name in rising if served[name].pin_of]
    for pin, name in product(pinned, rising):
        beside = main.risk is None or (pin in larger) == (name in larger)
        if beside and name not in pinned and budgets[name] != budgets[pin]:
            keep = _no_looser if budgets[name] > budgets[pin] else _no_stricter
            served[name] = keep(served[name], served[pin])
    inner = main
    for name in larger:
        inner = served[name] = _no_looser(served[name], inner)
    inner = served[larger[0]] if larger and main.risk is None else main
    for name in reversed(rising[: len(rising) - len(larger)]):
        inner = served[name] = _no_stricter(served[name], inner)
    return served


def pinned_or(choice: Choice, stream: Stream, name: str, now: datetime) -> Choice:
    risk = stream.pinned_risk(now, name)
    if risk is None:
        return choice
    return replace(choice, status="pinned", reason=None, risk=risk, pin_of=name)


def _no_looser(level: Choice, smaller: Choice) -> Choice:
    """The status comes too: what is certified for a smaller budget is for a larger one."""
    return replace(smaller, parts={}, kept_in_order=True) if _looser(level, smaller) else level


def _no_stricter(level: Choice, larger: Choice) -> Choice:
    """Loosening keeps any promise."""
    return replace(level, risk=larger.risk, kept_in_order=True) if _looser(larger, level) else level


def _looser(one: Choice, other: Choice) -> bool:
    return one.risk is not None and other.risk is not None and one.risk > other.risk
