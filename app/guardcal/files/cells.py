"""Labels, names, ids and tags from text."""

from collections.abc import Callable

from guardcal.domain.errors import InvalidInputError
from guardcal.files.json_files import DECODER
from guardcal.files.json_tables import as_cell
from guardcal.files.options import Layout
from guardcal.files.sheet import CellError, Sheet, is_export, quoted
from guardcal.text.spreadsheets import unescape_cell


def _word(cell: str) -> str:
    return cell.strip().casefold()


def label_reader(layout: Layout) -> Callable[[str], bool]:
    """Whether a label means attack."""
    benign = {"benign", *map(_word, layout.benign_label or ())}
    attack = {"attack", *map(_word, layout.attack_label or ())}
    if both := benign & attack:
        raise InvalidInputError(f"the label {quoted(min(both))} cannot mean benign and attack.")

    def is_attack(cell: str) -> bool:
        if (word := _word(cell)) in benign or word in attack:
            return word in attack
        # Words such as SAFE and INJECTION are more often a detector's verdict than the truth.
        raise CellError(
            f"is neither benign nor attack. Say which with --benign-label {quoted(word)} or "
            f"--attack-label {quoted(word)}. If the column is the detector's own verdict, "
            "leave it out with --ignore, and check that the score is the risk, and not the "
            "confidence in that verdict."
        )

    return is_attack


def read_name(cell: str) -> str | None:
    if not cell.strip():
        raise CellError("does not say which stream the score belongs to. Fill it in.")
    return cell.strip()


def text_reader(sheet: Sheet) -> Callable[[str], str | None]:
    """Spaces around a cell are taken for padding, except where a program wrote them."""
    if sheet.delimiter is None:
        return lambda cell: cell or None
    if is_export(sheet.names):
        return lambda cell: unescape_cell(cell) or None
    return lambda cell: cell.strip() or None


def read_tags(sheet: Sheet, packed: int | None, kept: dict[str, int]) -> list[dict[str, str]]:
    """The tags in a column of JSON objects, and those that have a column each."""
    tags: list[dict[str, str]] = [{}] * len(sheet.lines)
    if packed is not None and packed not in kept.values():
        tags = sheet.convert(packed, _unpack)
    for name, column in kept.items():
        values = sheet.convert(column, text_reader(sheet))
        tags = [t | {name: v} if v else t for t, v in zip(tags, values, strict=True)]
    return tags


def _unpack(cell: str) -> dict[str, str]:
    try:
        fields = DECODER.decode(cell.strip() or "{}")
    except (ValueError, KeyError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise CellError(
            'is not a JSON object such as {"language": "de"}. Keep the column as one tag with '
            "--tag tags, or leave it out with --ignore tags."
        )
    return {name: text for name, value in fields.items() if (text := as_cell(value))}
