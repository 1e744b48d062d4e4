"""Training the prompt model by a preset: pre-training, teachers, slimming, and the detector itself.

Each step is kept in a working folder, so a run resumes, and runs that share a step share its cost.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import orjson
import torch
from safetensors.numpy import load_file, save_file
from torch import Tensor

from rdvi.models.weights import Tensors
from rdvi.prompt import Question
from rdvi.training import loop
from rdvi.training.examples import Drawn, Material, draw_epoch
from rdvi.training.learner import Learner
from rdvi.training.presets import Distillation, Preset, Recipe
from rdvi.training.pretraining import pretrain
from rdvi.training.slimming import choose_units
from rdvi.training.steps import named, once
from rdvi.training.variations import SIBLINGS, variations

# Units are chosen on a detector of full width, which gets this many steps first.
_SCOUTING_STEPS = 300
_WEIGHING_BATCHES = 64
_PRETRAINING_RATE = 1e-4


@dataclass(frozen=True)
class Trainer:
    material: Material
    work: Path

    def adapter(self, preset: Preset, seed: int) -> Tensors:
        def make(result: Path, checkpoint: Path) -> None:
            save_file(self.train(preset, seed, checkpoint).adapter(), result)

        return self._step("detector", make, preset, seed)

    def train(self, preset: Preset, seed: int, checkpoint: Path) -> Learner:
        start = self._pretrained(preset)
        return self._fit(preset, start, self._batches(preset, seed), seed, checkpoint)

    def _fit(
        self,
        preset: Preset,
        start: Tensors,
        batches: Sequence[Sequence[Drawn]],
        seed: int,
        checkpoint: Path,
    ) -> Learner:
        torch.manual_seed(seed * 1_000_003)
        learner = Learner.of(preset, start)
        loop.fit(
            learner.network,
            batches,
            _loss(learner, preset),
            learning_rate=preset.recipe.learning_rate,
            checkpoint=checkpoint,
            averaging=preset.recipe.averaging,
        )
        return learner

    def _batches(self, preset: Preset, seed: int) -> list[Sequence[Drawn]]:
        recipe, chance = preset.recipe, random.Random(seed)
        if preset.distillation:
            teachers, rows = teachers_of(preset, preset.distillation), preset.distillation.rows
            odds = np.mean([self.teach(kind, rows, n)["log_odds"] for kind, n in teachers], axis=0)
            families = loop.batched(list(map(Drawn, self.varied(rows), odds.tolist())), SIBLINGS)
            epochs = [chance.sample(families, len(families)) for _ in range(recipe.epochs)]
            drawn = [row for epoch in epochs for family in epoch for row in family]
        else:
            sets = self.material.sets
            drawn = [row for _ in range(recipe.epochs) for row in draw_epoch(sets, recipe, chance)]
        return loop.batched(drawn, recipe.batch_size)

    def varied(self, rows: int) -> list[Question]:
        def make(result: Path, _: Path) -> None:
            result.write_bytes(orjson.dumps(variations(self.material, rows), default=list))

        kept = once(self.work / f"{named('variations', self.material.digest, rows)}.json", make)
        return [Question(a, b, tuple(c)) for a, b, c in orjson.loads(kept.read_bytes())]

    def teach(self, teacher: Preset, rows: int, seed: int) -> Tensors:
        """Only a teacher's answers are kept, not its weights."""

        def make(result: Path, checkpoint: Path) -> None:
            answers = self.train(teacher, seed, checkpoint).answer(self.varied(rows))
            save_file({"log_odds": answers.log_odds.astype(np.float16)}, result)

        return self._step("teacher", make, teacher, rows, seed)

    def _pretrained(self, preset: Preset) -> Tensors:
        recipe, kept = preset.recipe, self._slimmed(preset)
        if not recipe.pretraining_epochs:
            return kept

        def make(result: Path, checkpoint: Path) -> None:
            torch.manual_seed(0)
            learner = Learner.of(preset, kept)
            rate = _PRETRAINING_RATE * (10 if recipe.lora_rank else 1)
            pretrain(learner, self.material.comments, recipe.pretraining_epochs, rate, checkpoint)
            save_file(
                {n: t for n, t in learner.adapter().items() if "head.output" not in n}, result
            )

        shape = recipe.model_dump(include={"layers", "lora_rank", "pretraining_epochs"})
        units = {name: indices.tolist() for name, indices in kept.items()}
        return self._step("pretrained", make, preset.base_model({}), shape, units)

    def _slimmed(self, preset: Preset) -> Tensors:
        recipe = preset.recipe
        if not recipe.heads and not recipe.neurons:
            return {}
        shape = recipe.model_dump(include={"layers", "heads", "neurons", "batch_size"})
        scout = preset.model_copy(update={"recipe": Recipe(**shape, learning_rate=1e-3)})

        def make(result: Path, checkpoint: Path) -> None:
            batches = self._batches(scout, 0)
            learner = self._fit(scout, {}, batches[:_SCOUTING_STEPS], 0, checkpoint)
            weighed = batches[-_WEIGHING_BATCHES:]
            save_file(choose_units(learner.network, recipe, weighed, _loss(learner, scout)), result)

        return self._step("units", make, scout)

    def _step(self, kind: str, make: Callable[[Path, Path], None], *inputs: object) -> Tensors:
        name = named(kind, self.material.digest, *inputs)
        return load_file(once(self.work / f"{name}.safetensors", make))


def teachers_of(preset: Preset, distillation: Distillation) -> list[tuple[Preset, int]]:
    """Each teacher's preset and seed."""
    plain = preset.model_copy(update={"recipe": Recipe(), "distillation": None})
    kinds = distillation.teacher
    presets = map(plain.changed, kinds if isinstance(kinds, list) else [kinds])
    return list(product(presets, range(distillation.teachers)))


def _loss(learner: Learner, preset: Preset) -> Callable[[Sequence[Drawn]], Tensor]:
    return learner.teacher_loss if preset.distillation else learner.label_loss
