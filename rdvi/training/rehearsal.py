"""A detector that was made cheaper learns again what the original answered."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from rdvi.prompt import Question
from rdvi.training import loop
from rdvi.training.learner import Learner
from rdvi.training.presets import Recipe

# It gives the states and the log-odds gradients of about one size.
_STATE_WEIGHT = 30
_SPECIALIST_SAY = 0.5


class Cue(NamedTuple):
    question: Question
    specialist_log_odds: float | None = None


def rehearse(
    learner: Learner, original: Learner, cues: Sequence[Cue], recipe: Recipe, checkpoint: Path
) -> Learner:
    def loss(batch: Sequence[Cue]) -> Tensor:
        """States can be compared as well, since the learner was made from the original."""
        questions, advice = zip(*batch, strict=True)
        says = [0 if each is None else _SPECIALIST_SAY for each in advice]
        with torch.no_grad():
            wanted = original.states(questions)
            odds = original.log_odds_of(wanted)
            pull = torch.tensor([[each or 0 for each in advice], says], dtype=odds.dtype)
            odds = odds.lerp(*pull.to(odds, non_blocking=True))
        states = learner.states(questions)
        apart = mse_loss(states.float(), wanted.float())
        return mse_loss(learner.log_odds_of(states), odds) + _STATE_WEIGHT * apart

    original.without_dropout()
    loop.fit(
        learner.without_dropout().network,
        loop.batched(cues, recipe.batch_size),
        loss,
        learning_rate=recipe.learning_rate,
        checkpoint=checkpoint,
    )
    return learner
