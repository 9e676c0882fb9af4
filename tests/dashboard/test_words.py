# ruff: noqa: RUF001
import pytest

from guardcal.text.labels import duration, score


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.0, "0"),
        (-0.0, "0"),
        (1.0, "1"),
        (0.0000312449, "0.00003124"),
        (0.9998712, "0.999871"),
        (1 - 2**-53, "0.9999999999999999"),
        (-4.5, "−4.5"),
        (123456.7, "123,457"),
        (3.1e-9, "3.1×10⁻⁹"),
        (-1.7e308, "−1.7×10³⁰⁸"),
    ],
)
def test_a_score_reads_as_a_person_would_write_it(value, text):
    assert score(value) == text


def test_a_duration_takes_the_largest_unit_that_fits_twice():
    spans = [1, 119, 120, 86_400, 30 * 86_400]
    assert list(map(duration, spans)) == [
        "1 second",
        "119 seconds",
        "2 minutes",
        "24 hours",
        "30 days",
    ]
