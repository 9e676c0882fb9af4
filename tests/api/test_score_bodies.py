"""The fast parser accepts what the documented schema does, and reads the same values from it."""

import json
from datetime import UTC, datetime
from itertools import product

import pytest

from guardcal.domain.batch import NO_TIME
from guardcal.domain.errors import InvalidInputError
from guardcal.domain.names import StreamName
from guardcal.domain.times import to_micros
from guardcal.runtime.settings import Settings
from guardcal.web.api.bodies.scores import ScoresBody, parse_batch

SETTINGS, NOW = Settings(max_text_length=6, max_tags=2), datetime(2026, 2, 1, tzinfo=UTC)
NUMBERS = ["0", "-0", "0.1", "1E2", "5e-324", "1e-999", "1e999", "NaN", "9" * 25, "9" * 400, "01"]
TEXTS = ["", "a", "😀" * 6, "a" * 7, "\0", "\\u0000", "\ud800", "{", "attack", "benign"]
TIMES = ["2026-01-31T09:00:00.1234567Z", "2026-01-31 09:00+05:30", "2026-01-31T09:00:00"]
OTHERS = [None, True, [], {}, [1], {"a": 1}, {"a": "", "b": "c"}, dict.fromkeys("abc", "d")]
TAGS = [{text: "a"} for text in TEXTS] + [{"a": text} for text in TEXTS]
VALUES = NUMBERS + [json.dumps(value) for value in (*TEXTS, *TIMES, *OTHERS, *TAGS)]
FIELDS = ["score", "id", "group", "tags", "observed_at", "label", "other", "\\u0069d"]
SHAPES = [
    "%s",
    '{"scores": %s}',
    '{"scores": [%s]}',
    '{"scores": [1], "label": %s}',
    '{"scores": [1], "applied_threshold": %s}',
    '{"scores": [1], "other": %s}',
    *(
        f'{{"scores": [2, {{{first}"{field}": %s}}], "label": "{label}"}}'
        for field, label in product(FIELDS, ("benign", "attack"))
        for first in ["" if field == "score" else '"score": 1, ']
    ),
]


def by_the_schema(body):
    try:
        posted = ScoresBody.model_validate_json(body)
    except ValueError:
        return None
    rows = []
    for item in (each if isinstance(each, dict) else {"score": each} for each in posted.scores):
        id, group, tags, time = map(item.get, ("id", "group", "tags", "observed_at"))
        texts = [id or "", group or "", *(tags or {}), *(tags or {}).values()]
        if max(map(len, texts)) > 6 or len(tags or {}) > 2:
            return None
        attack = (item.get("label") or posted.label) == "attack"
        rows.append((item["score"], to_micros(time) if time else NO_TIME, attack, id, group, tags))
    return rows


def as_parsed(body):
    try:
        batch = parse_batch(body, StreamName("a"), None, SETTINGS, NOW)
    except InvalidInputError as error:
        if "`" in str(error):
            raise  # These are msgspec's own words, which users should not get.
        return None
    details = [(d.id, d.group, d.tags) for d in batch.details or ()] or [(None,) * 3]
    columns = zip(batch.score, batch.observed, batch.attack, details, strict=True)
    return [(*numbers, *texts) for *numbers, texts in columns]


@pytest.mark.parametrize("shape", SHAPES)
def test_both_parsers_agree(shape):
    for value in VALUES:
        body = (shape % value).encode()
        assert as_parsed(body) == by_the_schema(body), body


@pytest.mark.parametrize(
    ("second", "fault"),
    [
        ("2026-01-31t14:30:00.000001+05:30", None),
        ("2026-01-31T09:00:00.000001z", None),
        ("2026-01-31T09:00:00", "needs a UTC offset"),
        ("1969-12-31T23:59:59Z", "is before 1970"),
        ("2026-02-01T00:05:01Z", "is in the future"),
    ],
)
def test_times_on_every_score_are_held_to_the_same_rules(second, fault):
    items = [{"score": 1, "observed_at": time} for time in ("2026-01-31T09:00:00Z", second)]
    arguments = json.dumps({"scores": items}).encode(), StreamName("a"), None, SETTINGS, NOW
    if fault:
        with pytest.raises(InvalidInputError, match=rf"scores\[1\].observed_at: .*{fault}"):
            parse_batch(*arguments)
    else:
        assert parse_batch(*arguments).observed.tolist() == [1769850000000000, 1769850000000001]
