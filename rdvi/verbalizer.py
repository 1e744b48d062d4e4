"""From the label words' logits at the mask to the probability of irony."""

import numpy as np
from numpy.typing import NDArray

from rdvi.models.manifest import Calibration, LabelWords


def log_odds(logits: NDArray[np.float32], words: LabelWords) -> NDArray[np.float64]:
    """Each class gets the sum of its words' probabilities. The ironic words come first."""
    ironic, literal = np.split(logits.astype(np.float64), [len(words.ironic)], axis=1)
    return np.asarray(np.logaddexp.reduce(ironic, axis=1) - np.logaddexp.reduce(literal, axis=1))


def probability(odds: NDArray[np.float64], calibration: Calibration) -> NDArray[np.float64]:
    return np.asarray(0.5 + 0.5 * np.tanh((calibration.slope * odds + calibration.intercept) / 2))
