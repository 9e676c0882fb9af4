"""The `Idempotency-Key` header."""

import re
from typing import Annotated

from fastapi import Header

from guardcal.domain.errors import InvalidInputError

IdempotencyKey = Annotated[
    str | None,
    Header(
        description="Any random text of up to 200 characters. For a day, a retry with the same key "
        "and body gets the first reply and changes nothing."
    ),
]
REPLAYED = {"Idempotent-Replayed": "true"}

_KEY = re.compile(r"[ -~]{1,200}")


def unquoted(key: str | None) -> str | None:
    """The header's draft standard puts the key in quotes, and most senders do not."""
    if key is None:
        return None
    if len(key) > 1 and key[0] == key[-1] == '"':
        key = key[1:-1]
    if not _KEY.fullmatch(key):
        raise InvalidInputError("Idempotency-Key: must be 1-200 printable ASCII characters.")
    return key
