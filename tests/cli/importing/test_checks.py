"""All that happens before the first request. No service runs here."""

import json
import re

import pytest

from guardcal.cli.importing import staging
from guardcal.domain.errors import InvalidInputError, UnavailableError
from tests.support.processes import free_port

MIXED = "source,detector,label,score\na,x,benign,1\nb,x,benign,2\nb,x,attack,3\nb,y,benign,4\n"


@pytest.fixture(autouse=True)
def no_service(monkeypatch):
    monkeypatch.setenv("GUARDCAL_URL", f"http://127.0.0.1:{free_port()}")


@pytest.mark.parametrize(
    ("flags", "lots", "note"),
    [
        ("", ["a x benign 1", "b x benign 1", "b x attack 1", "b y benign 1"], ""),
        ("--detector y", ["b y benign 1"], '--detector kept "y"'),
        ("--source a", ["a x benign 1"], '--source kept "a"'),
        ("--source all", ["all x benign 2", "all x attack 1", "all y benign 1"], "pooled 2"),
        ("--detector y --source new", ["new y benign 1"], 'renamed "b" to "new"'),
        ("--label attack", ["b x attack 1"], "--label kept"),
        ("--label attack --ignore label --detector y", ["b y attack 1"], ""),
    ],
)
def test_flags_select_or_rename_and_say_which(run_import, flags, lots, note):
    output = run_import(MIXED, "--dry-run", *flags.split())
    rows = re.findall(r"^(\w+) +(\w+) +(benign|attack) +(\d+)", output, re.MULTILINE)
    assert [" ".join(row) for row in rows] == lots
    assert note in output


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        (MIXED, "--detector z", 'not one of its 2 detectors, "x", "y"'),
        (MIXED, "--source a --label attack", "no score is labelled attack"),
        ("score\n1\n", "", "--source"),
        ("source,score\na,1\nmy app,2\n", "", 'line 3: the source "my app" must be 1-128 of'),
        ("detector,score\na\tb,1\n", "--source s", "line 2: the detector"),
        (f"id,score\na,1\n{'x' * 201},2\n", "--source s", "line 3: the id may have at most 200"),
        ("group,score\na\0,1\n", "--source s", "line 2: the group must not contain NUL"),
        ('[{"score": 1, "id": "\\ud800"}]', "--source s", "item 1: the id is not valid Unicode"),
        ('[{"score": 1, "tags": {"": "x"}}]', "--source s", 'the tag "" must not be empty'),
        (
            json.dumps([{"score": 1, "tags": dict.fromkeys("abcdefghi", "x")}]),
            "--source s",
            "most 8",
        ),
        ("time,score\n2999-01-01T00:00Z,1\n", "--source s", "line 2: the time 2999-01-01"),
        ("time,score\n0001-01-01T00:00+02:00,1\n", "--source s", "before 1970"),
        ("time,score\n2024-01-01T00:00Z,1\n,2\n", "--source s", "line 3 has no time, but line 2"),
        ("id,score\na,1\nb,2\na,3\n", "--source s", 'line 4: the id "a" has another score'),
        ("id,source,score\na,p,1\na,q,2\n", "--source all", "another score or label on line 2"),
        ("score\n" + "0.5\n" * 25_000 + "oops\n", "--source s", "line 25002"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_what_the_service_would_refuse_or_drop_is_refused_first(run_import, content, flags, cause):
    with pytest.raises(InvalidInputError, match=r"Nothing was sent\.$") as caught:
        run_import(content, *flags.split())
    assert cause in str(caught.value)


def test_different_ids_with_one_hash_are_not_taken_for_a_repeat(run_import, monkeypatch):
    monkeypatch.setattr(staging, "hash", len, raising=False)
    assert "in order" in run_import("id,score\na,1\nb,2\na,1\n", "--source", "s", "--dry-run")


def test_scores_too_old_for_a_window_are_pointed_out(run_import):
    output = run_import("time,score\n2020-01-01T00:00Z,1\n", "--source", "s", "--dry-run")
    assert "max_age_seconds: 1 benign score" in output


def test_a_service_that_is_not_running_is_reported_at_once(run_import, monkeypatch):
    monkeypatch.setattr("time.sleep", pytest.fail)
    with pytest.raises(UnavailableError, match="guardcal serve"):
        run_import("0.5\n", "--source", "s")
