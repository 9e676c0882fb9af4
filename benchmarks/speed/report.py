"""Rows of the table."""

from statistics import median


def compared(name, ours, theirs, unit, *, at_least=None, at_most=None):
    """From one figure a round for each side. The ratio is the median of the rounds' ratios."""
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    ratio = median(ratios)
    spread = f" ({min(ratios):.3g}-{max(ratios):.3g})" if len(ratios) > 1 else ""
    sides = [figure(median(side), unit) for side in (ours, theirs)]
    return [name, *sides, f"{ratio:.3g}{spread}", _verdict(ratio, at_least, at_most)]


def alone(name, value, unit, *, at_most=None):
    return [name, figure(value, unit), "", "", _verdict(value, None, at_most)]


def figure(value, unit):
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def _verdict(value, at_least, at_most):
    if at_least is not None:
        return f"at least {at_least}: {'met' if value >= at_least else 'MISSED'}"
    if at_most is not None:
        return f"at most {at_most}: {'met' if value <= at_most else 'MISSED'}"
    return ""
