"""Makes the demo's capitals.csv and attacks.csv, which its README describes.

Needs Debian's fortunes, fortunes-min and fortunes-de, and alt-profanity-check 1.9.1.
Run from the repository's root: python -m scripts.demo_scores /usr/share/games/fortunes
"""

import csv
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from profanity_check import predict_prob

DATA = Path("app/guardcal/runtime/demo_data")
SWEARS = ("damn", "crap", "hell", "bloody", "shit", "idiot", "moron", "bastard")
SWEARING, SHOUTING = 150, 50
SAME_SCORE = 10
"""Decimal places. The last ones depend on the processor."""


def quotations(folder: Path, topic: str) -> list[str]:
    [path] = (p for p in folder.glob(f"{topic}*") if p.name.removesuffix(".fortunes") == topic)
    return [text for part in path.read_text("utf-8").split("\n%\n") if (text := part.strip())]


def texts_behind(rows: list[dict[str, str]], fortunes: Path) -> list[str]:
    """profanity.csv holds no text, so each row's quotation is found by its file and its score."""
    found = defaultdict(list)
    for language, topic in {(row["language"], row["topic"]) for row in rows}:
        texts = quotations(fortunes / "de" if language == "de" else fortunes, topic)
        for text, score in zip(texts, predict_prob(texts), strict=True):
            found[language, topic, round(float(score), SAME_SCORE)].append(text)
    return [
        found[row["language"], row["topic"], round(float(row["score"]), SAME_SCORE)].pop(0)
        for row in rows
    ]


def capitals(text: str) -> float:
    return round(sum(map(str.isupper, text)) / max(sum(map(str.isalpha, text)), 1), 4)


def with_a_swear(text: str, rng: np.random.Generator) -> str:
    words = text.split()
    words.insert(rng.integers(len(words) + 1), rng.choice(SWEARS))
    return " ".join(words)


def write(name: str, *rows: tuple[object, ...]) -> None:
    with (DATA / name).open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def main(fortunes: Path) -> None:
    rows = list(csv.DictReader((DATA / "profanity.csv").read_text().splitlines()))
    texts, rng = texts_behind(rows, fortunes), np.random.default_rng(0)
    write("capitals.csv", ("capitals",), *((capitals(text),) for text in texts))
    english = [text for text, row in zip(texts, rows, strict=True) if row["language"] == "en"]
    chosen = [english[i] for i in rng.permutation(len(english))[: SWEARING + SHOUTING]]
    attacks = [with_a_swear(text, rng) for text in chosen[:SWEARING]]
    attacks += [text.upper() for text in chosen[SWEARING:]]
    kinds = ["swearing"] * SWEARING + ["shouting"] * SHOUTING
    scored = zip(kinds, predict_prob(attacks).tolist(), map(capitals, attacks), strict=True)
    write("attacks.csv", ("kind", "score", "capitals"), *scored)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
