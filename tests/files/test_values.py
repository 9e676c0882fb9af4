from datetime import datetime

import numpy as np
import pytest

from guardcal.domain.times import to_micros
from guardcal.files.options import DecimalMark


@pytest.mark.parametrize(
    "save",
    [
        lambda cells: "score\n" + "\n".join(cells),
        lambda cells: "id;score\n" + "\n".join(f"x;{cell.replace('.', ',')}" for cell in cells),
        lambda cells: f"[{','.join(cells)}]",
    ],
)
def test_any_finite_float_is_read_bit_for_bit(read, save):
    rng = np.random.default_rng(1)
    scores = np.concatenate([rng.random(500), np.frombuffer(rng.bytes(8000)), [5e-324, -0.0]])
    scores = scores[np.isfinite(scores)]
    assert read(save(list(map(repr, scores.tolist())))).score.tobytes() == scores.tobytes()


@pytest.mark.parametrize(
    ("cells", "scores"),
    [
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "0.5"], [1234, 0.5]),
        (["1.234", "2.345,5"], [1234, 2345.5]),
        (["0,123"], [0.123]),
        (["1\N{NARROW NO-BREAK SPACE}234,5", "1,5E-05"], [1234.5, 1.5e-5]),
        (["\N{MINUS SIGN}6.5", "+.5", "1'234.5"], [-6.5, 0.5, 1234.5]),
    ],
)
def test_other_cells_settle_what_a_comma_means(read, cells, scores):
    assert read("id;score\n" + "".join(f"x;{cell}\n" for cell in cells)).score.tolist() == scores


@pytest.mark.parametrize(
    ("cell", "point", "comma"), [("1,234", 1234, 1.234), ("1.234", 1.234, 1234)]
)
def test_an_ambiguous_number_waits_for_the_flag(read, refusal, cell, point, comma):
    content = f"id;score\na;7\nb;{cell}\n"
    assert "line 3" in refusal(content)
    assert "--decimal" in refusal(content)
    assert read(content, decimal=DecimalMark.POINT).score[1] == point
    assert read(content, decimal=DecimalMark.COMMA).score[1] == comma


@pytest.mark.parametrize(
    "cell", ["nan", "-inf", "1e999", "", "1_0", "0,5", "5%", "10²", "0x1", "true"]
)
def test_what_is_not_plainly_a_finite_number_is_refused(refusal, cell):
    assert 'line 3, column "score"' in refusal(f"id;score\na;0.5\nb;{cell}\n")


@pytest.mark.parametrize(
    ("cell", "flags"),
    [
        ("2024-02-13T12:00:00Z", {}),
        ("2024-02-13 17:30:00+0530", {}),
        ("2024-02-13T12:00:00.000000000Z", {"timezone": "Asia/Tokyo"}),
        ("2024-02-13 12:00:00 UTC", {}),
        ("Tue, 13 Feb 2024 12:00:00 GMT", {}),
        ("13 Feb 2024 14:00 GMT+2", {}),
        ("1707825600", {}),
        ("1707825600.0", {}),
        ("1707825600000", {}),
        ("1707825600000000000", {}),
        ("2024/02/13 13:00", {"timezone": "Europe/Berlin"}),
        ("13.02.2024 13:00", {"timezone": "+01:00"}),
        ("2/13/2024 7:00 AM EST", {"timezone": "America/New_York"}),
        ("13/02/24 12:00", {"timezone": "UTC", "time_format": "%d/%m/%y %H:%M"}),
        ("13/Feb/2024:05:00:00 -0700", {"time_format": "%d/%b/%Y:%H:%M:%S %z"}),
    ],
)
def test_one_instant_reads_the_same_however_it_is_written(read, cell, flags):
    table = read(f"time;score\n{cell};0.5\n", **flags)
    assert table.time.tolist() == [1_707_825_600_000_000]


@pytest.mark.parametrize(
    ("cell", "flags", "cause"),
    [
        ("2024-02-01 12:00", {}, "--timezone"),
        ("2024-02-01 12:00 IST", {}, "--timezone"),
        ("01/02/2024 12:00Z", {}, "which number is the day"),
        ("24-02-13 12:00Z", {}, "which number is the day"),
        ("2024-02-13", {"time_format": "%Q %d %d"}, "--time-format"),
        ("02/13/2024 12:00Z", {"time_format": "%d/%m/%Y %H:%M%z"}, "not a time in the"),
        ("12:00", {"timezone": "UTC"}, "not a full date"),
        ("Feb 13 12:00", {"timezone": "UTC"}, "not a full date"),
        ("2024-02-30T12:00Z", {}, "not a full date"),
        ("2024-02-01 12:00 +99:00", {}, "not a full date"),
        ("45335.5", {"timezone": "UTC"}, "not a full date"),
        ("1.70783E+12", {"timezone": "UTC"}, "not a full date"),
    ],
)
def test_no_part_of_a_time_is_guessed(refusal, cell, flags, cause):
    message = refusal(f"time;score\n{cell};0.5\n", **flags)
    assert 'line 2, column "time"' in message
    assert cause in message


def test_a_date_and_a_time_of_day_are_joined(read):
    table = read("date,time,score\n2024/02/01,9:30,1\n", timezone="UTC")
    assert table.time[0] == to_micros(datetime.fromisoformat("2024-02-01T09:30Z"))


def test_the_repeated_hour_of_autumn_is_reported(read):
    table = read("time,score\n2024-10-27 02:30,1\n", timezone="Europe/Berlin")
    assert table.time[0] == to_micros(datetime.fromisoformat("2024-10-27T00:30Z"))
    assert "clocks changed" in table.notes[1]


@pytest.mark.parametrize("zone", ["Mars/Olympus", "+25", "../x", ""])
def test_an_unknown_zone_is_refused(refusal, zone):
    assert "is not a zone" in refusal("score\n1\n", timezone=zone)
