"""One preset trained with one seed, and what it then says of the dev rows."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file
from sklearn.decomposition import PCA

from rdvi.models.weights import Tensors
from rdvi.prompt import Question
from rdvi.training.detector import Trainer
from rdvi.training.learner import Learner
from rdvi.training.presets import Preset
from rdvi.training.steps import named, once

# What t-SNE is usually given, and far less to keep than the states themselves.
_COMPONENTS = 30


def result_path(
    trainer: Trainer, dev: Mapping[str, Sequence[Question]], preset: Preset, seed: int
) -> Path:
    questions = {name: list(map(list, each)) for name, each in dev.items()}
    name = named("trial", trainer.material.digest, questions, preset, seed)
    return trainer.work / f"{name}.safetensors"


def run_trial(
    trainer: Trainer, dev: Mapping[str, Sequence[Question]], preset: Preset, seed: int
) -> Tensors:
    """`SET.log_odds` and `SET.states` for each dev set."""

    def make(result: Path, checkpoint: Path) -> None:
        # A distilled or rehearsed detector is dear and small, so `rdvi train detector` reuses it.
        if preset.distillation or preset.recipe.rehearsal_rows:
            learner = Learner.of(preset, trainer.adapter(preset, seed))
        else:
            learner = trainer.train(preset, seed, checkpoint)
        found = {}
        for name, questions in dev.items():
            log_odds, states = learner.answer(questions, with_states=True)
            reduced = PCA(min(_COMPONENTS, *states.shape), random_state=0)
            components = reduced.fit_transform(states.astype(np.float32))
            found[f"{name}.log_odds"] = log_odds
            found[f"{name}.states"] = np.ascontiguousarray(components, np.float16)
        save_file(found, result)

    return load_file(once(result_path(trainer, dev, preset, seed), make))
