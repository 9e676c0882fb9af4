"""The buried-injections benchmark as the audits take it, read without guardcal's file reader."""

import csv
import json
from collections import defaultdict
from functools import cache

import numpy as np

from guardcal.domain.analysis.audits.samples import LabelledRisks
from tests.support.needs import shared_data


def sample(benign=(), attacks=(), groups=None):
    groups = np.zeros(len(attacks)) if groups is None else groups
    return LabelledRisks(
        np.array(benign, float), np.array(attacks, float), np.array(groups, np.int64)
    )


@cache
def rows():
    with shared_data("buried-injections.csv").open() as file:
        return list(csv.DictReader(file))


@cache
def samples():
    """By detector, then source."""
    columns = defaultdict(lambda: defaultdict(lambda: ([], [], [])))
    groups = {}
    for row in rows():
        benign, attacks, numbers = columns[row["detector"]][row["source"]]
        if row["label"] == "benign":
            benign.append(float(row["score"]))
        else:
            attacks.append(float(row["score"]))
            numbers.append(groups.setdefault(row["group"], len(groups) + 1))
    return {d: {s: sample(*parts) for s, parts in by.items()} for d, by in columns.items()}


def published():
    return json.loads(shared_data("buried-injections-published.json").read_text())
