"""Keeping users' text from running as a formula when a CSV file is opened."""

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def _looks_like_formula(text: str) -> bool:
    # Looking past apostrophes and spaces makes the escape reversible for every text.
    return text.lstrip("' ").startswith(_FORMULA_STARTS)


def escape_cell(text: str) -> str:
    return f"'{text}" if _looks_like_formula(text) else text


def unescape_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _looks_like_formula(cell) else cell
