"""SciPy's answer, which shares no code with the product's."""

import numpy as np
from scipy import stats


def oracle_threshold(scores, budget=0.02, confidence=0.95):
    """NaN where the scores are too few."""
    test = stats.quantile_test(np.asarray(scores, float), p=1 - budget, alternative="less")
    return float(test.confidence_interval(confidence).high)
