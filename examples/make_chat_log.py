"""Write chat-log.csv, the tutorial's log, from the demo's scores.

The benign scores are real: a profanity detector's, on English and German quotations, drawn with
replacement. Their times, and the mix of languages at each hour, are made up. So are the attacks'
scores, which come from a formula and say nothing about any detector's recall.
"""

import csv
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from pathlib import Path

import numpy as np

START = datetime(2025, 3, 3, tzinfo=UTC)
DAYS, PER_DAY, ATTACK_SHARE = 10, 1_500, 0.02
OFFICE_HOURS, GERMAN_AT_WORK = range(8, 17), 0.8


def main() -> None:
    demo = files("guardcal").joinpath("runtime/demo_data/profanity.csv").read_text()
    rows = list(csv.DictReader(demo.splitlines()))
    pools = {
        language: np.array([float(row["score"]) for row in rows if row["language"] == language])
        for language in ("en", "de")
    }
    rng = np.random.default_rng(0)
    lines = ["time,score,label"]
    for second in np.sort(rng.choice(DAYS * 86_400, DAYS * PER_DAY, replace=False)).tolist():
        time = START + timedelta(seconds=second)
        german = time.hour in OFFICE_HOURS and rng.random() < GERMAN_AT_WORK
        score, label = rng.choice(pools["de" if german else "en"]), "benign"
        if rng.random() < ATTACK_SHARE:
            score, label = 1 / (1 + np.exp(-rng.normal(4, 2))), "attack"
        lines.append(f"{time:%Y-%m-%dT%H:%M:%SZ},{score:.6g},{label}")
    Path(__file__).with_name("chat-log.csv").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
