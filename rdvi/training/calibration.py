"""Fitting what a probability means, and the threshold at which it becomes a verdict."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_recall_curve
from sklearn.model_selection import StratifiedKFold

from rdvi.errors import SetupError
from rdvi.models.manifest import Calibration
from rdvi.training import scores
from rdvi.training.evaluation import Labelled
from rdvi.verbalizer import STEP

# The default threshold flags at most this share of each dev set's non-ironic rows.
_MAX_FALSE_POSITIVES = 0.15
_FOLDS = 5
# A precision that rests on fewer flagged rows is chance.
_MIN_FLAGGED = 10


def fit_calibration(uncalibrated: Sequence[Labelled]) -> Calibration:
    """Every set and both classes count alike, so probabilities assume an even base rate."""
    fitted = _platt(*_pooled(uncalibrated, 0.5))
    # Few or noisy rows can suggest a negative slope, which would turn every label around.
    slope = max(round(fitted.coef_.item(), 4), 0.01)
    return Calibration(slope=slope, intercept=round(fitted.intercept_.item(), 4))


def reliability(sets: Sequence[Labelled], base_rate: float) -> list[scores.Bin]:
    """Of the probabilities as they were published."""
    odds, truth, weight = _pooled(sets, base_rate)
    return scores.reliability(truth, expit(odds[:, 0]), weight)


def cross_validated(sets: Sequence[Labelled]) -> list[scores.Bin]:
    """Of probabilities whose calibration was fitted without their own rows."""
    odds, truth, weight = _pooled(sets, 0.5)
    chances = np.empty(len(truth))
    folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=0)
    for seen, unseen in folds.split(odds, truth):
        fitted = _platt(odds[seen], truth[seen], weight[seen])
        chances[unseen] = fitted.predict_proba(odds[unseen])[:, 1]
    return scores.reliability(truth, chances, weight)


def fit_threshold(calibrated: Sequence[Labelled]) -> float:
    ceilings = (
        np.quantile(each.probabilities[~each.truth], 1 - _MAX_FALSE_POSITIVES, method="higher")
        for each in calibrated
    )
    return round(float(max(ceilings)) + STEP, 4)


def threshold_for(precision: float, sample: Labelled, base_rate: float) -> float:
    """The lowest one at which so many of the flagged comments are ironic, in such a feed."""
    truth, chances = sample.truth, sample.probabilities
    weight = scores.weights([truth], base_rate)
    reached, _, thresholds = precision_recall_curve(truth, chances, sample_weight=weight)
    flagged = len(chances) - np.searchsorted(np.sort(chances), thresholds)
    reached = np.where(flagged >= _MIN_FLAGGED, reached[:-1], 0)
    if reached.max() < precision:
        raise SetupError(
            f"No threshold flags {_MIN_FLAGGED} of these rows at a precision of {precision}. "
            f"The best is {math.floor(reached.max() * 100) / 100}: ask for less, label more rows, "
            "or see `rdvi finetune`."
        )
    return float(thresholds[np.argmax(reached >= precision)])


def _pooled(
    sets: Sequence[Labelled], base_rate: float
) -> tuple[scores.Values, scores.Truth, scores.Values]:
    chances = np.concatenate([each.probabilities for each in sets]).clip(STEP / 2, 1 - STEP / 2)
    truths = [each.truth for each in sets]
    return logit(chances)[:, None], np.concatenate(truths), scores.weights(truths, base_rate)


def _platt(odds: scores.Values, truth: scores.Truth, weight: scores.Values) -> LogisticRegression:
    return LogisticRegression().fit(odds, truth, sample_weight=weight / weight.mean())
