"""How often the rules audit's interval misses the true expected gap, and its decision is wrong.

Run: python benchmarks/rules_audit.py
"""

import numpy as np
from scipy.special import ndtr

from guardcal.domain.analysis.audits.rules import RulesQuestion, audit_rules
from guardcal.domain.analysis.audits.samples import LabelledRisks

RUNS, BENIGN, ATTACKS = 300, 97, 629
ASKED = RulesQuestion()


def row(draw, attack_mean, rng):
    fresh = np.sort(draw((50_000, BENIGN)), axis=1)
    strict, loose = (ndtr(attack_mean - fresh[:, -1 - k]) for k in (ASKED.strict, ASKED.loose))
    truth = np.mean(loose - strict)
    samples = (
        LabelledRisks(
            draw(BENIGN), rng.normal(attack_mean, 1, ATTACKS), np.zeros(ATTACKS, np.int64)
        )
        for _ in range(RUNS)
    )
    audits = [audit_rules(sample, ASKED, "above") for sample in samples]
    wrong = "strict" if truth > ASKED.margin else "loose"
    shares = np.mean([(truth < a.low, truth > a.high, a.decision == wrong) for a in audits], axis=0)
    return [f"{attack_mean:g}", f"{100 * truth:.1f}", *(f"{share:.0%}" for share in shares)]


def main():
    rng = np.random.default_rng(0)
    shapes = {
        "Normal": lambda size: rng.normal(size=size),
        "Student's t(4)": lambda size: rng.standard_t(4, size),
    }
    print("| Benign | Attack mean | True gap | Below `low` | Above `high` | Wrong decision |")
    print("|---" * 6 + "|")
    for name, draw in shapes.items():
        for attack_mean in (2.5, 4, 5, 7):
            print("|", " | ".join([name, *row(draw, attack_mean, rng)]), "|")


if __name__ == "__main__":
    main()
