"""Means over seeds with their intervals, and whether a difference is more than noise."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from rdvi.training import scores

_CONFIDENCE = 0.95
_RESAMPLES = 400
MEASURES = ("auc", "macro_f1_fitted")


class Mean(NamedTuple):
    mean: float
    # Half the width of the interval. One seed gives none.
    margin: float | None


class Difference(NamedTuple):
    difference: float
    # Over resampled dev rows.
    low: float
    high: float
    # Of Welch's t-test over seeds.
    p: float | None
    verdict: str


def mean_of(values: Sequence[float]) -> Mean:
    margin = None
    if len(values) > 1:
        spread = stats.t.ppf((1 + _CONFIDENCE) / 2, len(values) - 1) * stats.sem(values)
        margin = round(float(spread), 4)
    return Mean(round(float(np.mean(values)), 4), margin)


def differences(
    truth: scores.Truth, ours: Sequence[scores.Values], theirs: Sequence[scores.Values]
) -> dict[str, Difference]:
    """Both the seeds and the dev rows are samples, so a difference has to stand out from both."""

    def measured(rows: np.ndarray[tuple[int], np.dtype[np.int64]]) -> list[scores.Values]:
        return [
            np.array([scores.ranked(truth[rows], seed[rows])[: len(MEASURES)] for seed in side])
            for side in (ours, theirs)
        ]

    chance, classes = np.random.default_rng(0), [np.flatnonzero(truth), np.flatnonzero(~truth)]
    resampled = [
        measured(np.concatenate([chance.choice(rows, len(rows)) for rows in classes]))
        for _ in range(_RESAMPLES)
    ]
    gaps = [our.mean(axis=0) - their.mean(axis=0) for our, their in resampled]
    lows, highs = np.quantile(gaps, [(1 - _CONFIDENCE) / 2, (1 + _CONFIDENCE) / 2], axis=0)
    our, their = measured(np.arange(len(truth)))
    found = {}
    for index, name in enumerate(MEASURES):
        a, b, low, high = our[:, index], their[:, index], lows[index], highs[index]
        p = _welch(a, b)
        real = p is not None and p < 1 - _CONFIDENCE and (low > 0 or high < 0)
        verdict = ("better" if low > 0 else "worse") if real else "none"
        gap, low, high = (round(float(each), 4) for each in (a.mean() - b.mean(), low, high))
        found[name] = Difference(gap, low, high, p, verdict)
    return found


def _welch(ours: scores.Values, theirs: scores.Values) -> float | None:
    if min(len(ours), len(theirs)) < 2 or not (ours.std() or theirs.std()):
        return None
    summaries = [(each.mean(), each.std(ddof=1), len(each)) for each in (ours, theirs)]
    test = stats.ttest_ind_from_stats(*summaries[0], *summaries[1], equal_var=False)
    return round(float(test.pvalue), 4)
