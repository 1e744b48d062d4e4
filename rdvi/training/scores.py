"""Measures of accuracy and of calibration, from truths and probabilities."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import accuracy_score, f1_score, precision_recall_fscore_support, roc_curve
from sklearn.utils.class_weight import compute_sample_weight

Truth = NDArray[np.bool_]
Values = NDArray[np.float64]

_BINS = 10


class Ranked(NamedTuple):
    """How well scores sort rows, whatever their threshold."""

    auc: float
    macro_f1_fitted: float
    fitted_threshold: float


class Bin(NamedTuple):
    predicted: float
    observed: float
    share: float


def ranked(truth: Truth, scores: Values) -> Ranked:
    false_rates, true_rates, thresholds = roc_curve(truth, scores, drop_intermediate=False)
    ironic, literal = truth.sum(), (~truth).sum()
    hits, alarms = true_rates * ironic, false_rates * literal
    errors, passes = alarms + ironic - hits, literal - alarms
    macro_f1 = hits / (2 * hits + errors) + passes / (2 * passes + errors)
    # The first threshold is infinite.
    best = 1 + macro_f1[1:].argmax()
    auc = np.trapezoid(true_rates, false_rates)
    return Ranked(float(auc), float(macro_f1[best]), float(thresholds[best]))


def verdicts(truth: Truth, flagged: Truth) -> dict[str, float]:
    """Precision, recall and F1 are the ironic class's."""
    precision, recall, f1, _ = precision_recall_fscore_support(
        truth, flagged, average="binary", zero_division=0
    )
    return {
        "precision": precision,
        "recall": recall,
        "f1": f1,
        "accuracy": accuracy_score(truth, flagged),
        "macro_f1": f1_score(truth, flagged, average="macro"),
        "false_positive_rate": flagged[~truth].sum() / max(int((~truth).sum()), 1),
    }


def weights(truths: Sequence[Truth], base_rate: float) -> Values:
    """Row weights under which the sets count alike, and each is `base_rate` ironic."""
    each_set = [
        compute_sample_weight("balanced", truth)
        * np.where(truth, base_rate, 1 - base_rate)
        * (2 / len(truth))
        for truth in truths
    ]
    return np.asarray(np.concatenate(each_set) / len(truths))


def reliability(truth: Truth, chances: Values, weight: Values) -> list[Bin]:
    """Ten bins of equal width, less the empty ones."""
    bins = np.minimum(chances * _BINS, _BINS - 1).astype(int)
    mass, predicted, observed = (np.bincount(bins, weight * each) for each in (1, chances, truth))
    return [
        Bin(float(sum_predicted / total), float(sum_observed / total), float(total / mass.sum()))
        for total, sum_predicted, sum_observed in zip(mass, predicted, observed, strict=True)
        if total
    ]


def calibration_error(bins: Sequence[Bin]) -> float:
    return sum(each.share * abs(each.predicted - each.observed) for each in bins)


def rounded(scores: dict[str, float]) -> dict[str, float]:
    return {name: round(float(value), 4) for name, value in scores.items()}
