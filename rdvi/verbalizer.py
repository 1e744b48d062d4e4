"""From the label words' logits at the mask to the probability of irony."""

import math

import numpy as np
from numpy.typing import NDArray

from rdvi.models.manifest import Calibration, Detector, LabelWords

# Probabilities are published to four decimals.
STEP = 1e-4


def log_odds(logits: NDArray[np.float32], words: LabelWords) -> NDArray[np.float64]:
    """Each class gets the sum of its words' probabilities. The ironic words come first."""
    ironic, literal = np.split(logits.astype(np.float64), [len(words.ironic)], axis=1)
    return np.asarray(np.logaddexp.reduce(ironic, axis=1) - np.logaddexp.reduce(literal, axis=1))


def probability(odds: NDArray[np.float64], calibration: Calibration) -> NDArray[np.float64]:
    return np.asarray(0.5 + 0.5 * np.tanh((calibration.slope * odds + calibration.intercept) / 2))


def at_base_rate(detector: Detector, base_rate: float) -> Detector:
    """Bayes' rule moves the probabilities, and the threshold moves along.

    Rounding may then merge the scores on both sides of it. Those are not flagged.
    """
    before = detector.calibration
    shift = round(math.log(base_rate / (1 - base_rate) * (1 / before.base_rate - 1)), 4)
    moved = {"intercept": round(before.intercept + shift, 4), "base_rate": base_rate}
    # A probability reaches a threshold from half a step below it.
    edge = min(max(detector.threshold - STEP / 2, 0), 1)
    edge /= edge + math.exp(-shift) * (1 - edge)
    threshold = round(math.ceil(round(edge / STEP + 0.5, 6)) * STEP, 4)
    return detector.model_copy(
        update={"calibration": before.model_copy(update=moved), "threshold": threshold}
    )
