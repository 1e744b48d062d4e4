"""Scoring a bundle as it is served, and fitting its calibration and threshold."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score, roc_curve
from sklearn.utils.class_weight import compute_sample_weight

from rdvi.errors import RejectedError, SetupError
from rdvi.events import Label
from rdvi.models.manifest import Calibration
from rdvi.pipeline import Job, Pipeline
from rdvi.training.datasets import Row

# The default threshold flags at most this share of each dev set's non-ironic rows.
_MAX_FALSE_POSITIVES = 0.15


class Labelled(NamedTuple):
    labels: list[Label]
    truth: NDArray[np.bool_]
    rejected: int

    @property
    def probabilities(self) -> NDArray[np.float64]:
        return np.array([label.probability for label in self.labels])


async def label_sets(pipeline: Pipeline, sets: Mapping[str, Sequence[Row]]) -> dict[str, Labelled]:
    labelled = {}
    for name, rows in sets.items():
        results = await pipeline.label([Job(row.comment) for row in rows])
        kept = [
            (result, row.ironic)
            for result, row in zip(results, rows, strict=True)
            if not isinstance(result, RejectedError)
        ]
        truth = np.array([ironic for _, ironic in kept])
        if len(set(truth)) < 2:
            raise SetupError(f"Too many rows of {name} were rejected to score it.")
        labelled[name] = Labelled([label for label, _ in kept], truth, len(rows) - len(kept))
    return labelled


def score(labelled: Labelled) -> dict[str, float]:
    labels, truth, chances = labelled.labels, labelled.truth, labelled.probabilities
    flagged = np.array([label.ironic for label in labels])
    _, _, thresholds = roc_curve(truth, chances, drop_intermediate=False)
    fitted, threshold = max(
        (f1_score(truth, chances >= each, average="macro"), each) for each in thresholds[1:]
    )
    scores = {
        "rows": len(labels),
        "rejected": labelled.rejected,
        "auc": roc_auc_score(truth, chances),
        "macro_f1_fitted": fitted,
        "fitted_threshold": threshold,
        "macro_f1": f1_score(truth, flagged, average="macro"),
        "recall": flagged[truth].mean(),
        "false_positive_rate": flagged[~truth].mean(),
        "with_evidence": np.mean([bool(label.evidence) for label in labels]),
    }
    return {name: round(float(value), 4) for name, value in scores.items()}


def fit_calibration(uncalibrated: Sequence[Labelled]) -> Calibration:
    """Every set and both classes count alike, so probabilities assume an even base rate."""
    chances = np.concatenate([each.probabilities for each in uncalibrated]).clip(5e-5, 1 - 5e-5)
    weights = [
        compute_sample_weight("balanced", each.truth) / len(each.truth) for each in uncalibrated
    ]
    fitted = LogisticRegression().fit(
        np.log(chances / (1 - chances))[:, None],
        np.concatenate([each.truth for each in uncalibrated]),
        sample_weight=np.concatenate(weights) * len(chances) / len(weights),
    )
    return Calibration(
        slope=round(fitted.coef_.item(), 4), intercept=round(fitted.intercept_.item(), 4)
    )


def fit_threshold(calibrated: Sequence[Labelled]) -> float:
    ceilings = (
        np.quantile(each.probabilities[~each.truth], 1 - _MAX_FALSE_POSITIVES, method="higher")
        for each in calibrated
    )
    return round(float(max(ceilings)) + 1e-4, 4)
