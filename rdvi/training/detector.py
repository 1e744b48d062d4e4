"""Training the prompt model by a preset: pre-training, teachers, slimming, and the detector itself.

Each step is kept in a working folder, so a run resumes, and runs that share a step share its cost.
"""

import random
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import TypeVar

import numpy as np
import orjson
import torch
from safetensors.numpy import load_file, save_file

from rdvi.models.weights import Tensors
from rdvi.prompt import Question
from rdvi.training import loop
from rdvi.training.adapters import halfway
from rdvi.training.examples import SIBLINGS, Drawn, Material, draw_epoch, in_families
from rdvi.training.learner import Learner
from rdvi.training.presets import Distillation, Preset, Recipe
from rdvi.training.pretraining import pretrain
from rdvi.training.rehearsal import Cue, rehearse
from rdvi.training.slimming import slim
from rdvi.training.steps import named, once
from rdvi.training.variations import variations

Varied = TypeVar("Varied", Drawn, Cue)

# The rows on which units are weighed.
_SLIMMING_ROWS = 1024
# A cut detector is nearly right, so it goes on at this share of the learning rate.
_RECOVERY_SHARE = 0.4
_FINISHING_EPOCHS = 2
# The most that a rehearsal takes, so that a small file still trains quickly.
_VARIATIONS_A_ROW = 8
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
        recipe = preset.recipe
        if recipe.rehearsal_rows:
            return self._rehearsed(preset, seed, checkpoint)
        if self._closest(preset).material.sets:
            return self._finished(preset, seed, checkpoint)
        if recipe.heads or recipe.neurons:
            start = self._slimmed(preset, seed)
            rate = recipe.learning_rate * _RECOVERY_SHARE
            preset = preset.changed({"recipe": {"epochs": 1, "learning_rate": rate}})
        else:
            start = self._pretrained(preset)
        return self._fitted(preset, start, seed, checkpoint)

    def _rehearsed(self, preset: Preset, seed: int, checkpoint: Path) -> Learner:
        recipe, earlier = preset.recipe, preset.changed({"recipe": {"rehearsal_rows": 0}})
        if preset.template.attention == "lean":
            earlier = earlier.changed({"template": {"attention": "blocks"}})
        cut_now = (recipe.heads or recipe.neurons) and not preset.distillation
        source = _wide(earlier) if cut_now else earlier
        adapter = self.adapter(source, seed)
        start = self._slimmed(earlier, seed) if cut_now else adapter
        most = _VARIATIONS_A_ROW * sum(map(len, self.material.sets.values()))
        cues = self._cues(earlier, min(recipe.rehearsal_rows, most), seed)
        cues = [cue._replace(question=_as_read(cue.question, preset)) for cue in cues]
        original, learner = Learner.of(source, adapter), Learner.of(preset, start)
        return rehearse(learner, original, cues, recipe, checkpoint)

    def _cues(self, preset: Preset, count: int, seed: int) -> list[Cue]:
        """A specialist advises only on the sets that it has learnt."""
        closest = self._closest(preset)
        changes = preset.distillation.specialist if preset.distillation else None
        if changes is None or not closest.material.sets:
            return list(map(Cue, self.varied(count)))
        cues: list[Cue] = []
        if others := self.material.sets.keys() - closest.material.sets.keys():
            cues += map(Cue, self._on(others).varied(count // 2))
        count -= len(cues)
        odds = closest.teach(_plain(preset).changed(changes), count, seed)["log_odds"].tolist()
        cues += map(Cue, closest.varied(count), odds)
        return _shuffled(cues, random.Random(seed))

    def _closest(self, preset: Preset) -> "Trainer":
        return self._on(preset.distillation.finish_on if preset.distillation else ())

    def _on(self, names: Collection[str]) -> "Trainer":
        sets = {name: rows for name, rows in self.material.sets.items() if name in names}
        return Trainer(replace(self.material, sets=sets), self.work)

    def _finished(self, preset: Preset, seed: int, checkpoint: Path) -> Learner:
        """Half of the way there keeps most of the gain, and most of what the other sets taught."""
        before = self.adapter(preset.changed({"distillation": {"finish_on": []}}), seed)
        rate = preset.recipe.learning_rate * _RECOVERY_SHARE
        recipe = {"epochs": _FINISHING_EPOCHS, "learning_rate": rate}
        direct = preset.changed({"recipe": recipe, "distillation": None})
        after = self._closest(preset)._fitted(direct, before, seed, checkpoint).adapter()
        return Learner.of(preset, halfway(before, after))

    def _fitted(self, preset: Preset, start: Tensors, seed: int, checkpoint: Path) -> Learner:
        batches = self._batches(preset, seed)
        torch.manual_seed(seed * 1_000_003)
        learner = Learner.of(preset, start)
        if preset.distillation:
            learner.without_dropout()
        loop.fit(
            learner.network,
            batches,
            learner.teacher_loss if preset.distillation else learner.label_loss,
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
            taught = list(map(Drawn, self.varied(rows), odds.tolist()))
            drawn = [row for _ in range(recipe.epochs) for row in _shuffled(taught, chance)]
        else:
            drawn = []
            for _ in range(recipe.epochs):
                epoch = draw_epoch(self.material.sets, recipe, chance)
                # In one sequence, rows have nothing to share.
                if preset.template.attention != "full":
                    epoch = in_families(epoch, chance)
                drawn += [row._replace(question=_as_read(row.question, preset)) for row in epoch]
        return loop.batched(drawn, recipe.batch_size)

    def varied(self, rows: int) -> list[Question]:
        def make(result: Path, _: Path) -> None:
            result.write_bytes(orjson.dumps(variations(self.material, rows), default=list))

        kept = once(self.work / f"{named('variations', self.material.digest, rows)}.json", make)
        return [Question(a, b, tuple(c)) for a, b, c in orjson.loads(kept.read_bytes())]

    def teach(self, teacher: Preset, rows: int, seed: int) -> Tensors:
        def make(result: Path, _: Path) -> None:
            questions = [_as_read(each, teacher) for each in self.varied(rows)]
            answers = Learner.of(teacher, self.adapter(teacher, seed)).answer(questions)
            save_file({"log_odds": answers.log_odds.astype(np.float16)}, result)

        return self._step("teacher", make, teacher, rows, seed)

    def _pretrained(self, preset: Preset) -> Tensors:
        recipe = preset.recipe
        if not recipe.pretraining_epochs:
            return {}

        def make(result: Path, checkpoint: Path) -> None:
            torch.manual_seed(0)
            learner = Learner.of(preset, {})
            rate = _PRETRAINING_RATE * (10 if recipe.lora_rank else 1)
            pretrain(learner, self.material.comments, recipe.pretraining_epochs, rate, checkpoint)
            save_file(
                {n: t for n, t in learner.adapter().items() if "head.output" not in n}, result
            )

        shape = recipe.model_dump(include={"layers", "lora_rank", "pretraining_epochs"})
        return self._step("pretrained", make, preset.base_model({}), shape)

    def _slimmed(self, preset: Preset, seed: int) -> Tensors:
        wide = _wide(preset)

        def make(result: Path, _: Path) -> None:
            learner = Learner.of(wide, self.adapter(wide, seed))
            save_file(dict(slim(learner, preset.recipe, self.varied(_SLIMMING_ROWS))), result)

        return self._step("slimmed", make, wide, preset.recipe, seed)

    def _step(self, kind: str, make: Callable[[Path, Path], None], *inputs: object) -> Tensors:
        name = named(kind, self.material.digest, *inputs)
        return load_file(once(self.work / f"{name}.safetensors", make))


def _plain(preset: Preset) -> Preset:
    return preset.model_copy(update={"recipe": Recipe(), "distillation": None})


def _wide(preset: Preset) -> Preset:
    return preset.changed({"recipe": {"heads": None, "neurons": None}, "distillation": None})


def _as_read(question: Question, preset: Preset) -> Question:
    """A teacher may read fewer segments than were retrieved for its student."""
    return question._replace(knowledge=question.knowledge[: preset.retrieval.top_k])


def _shuffled(varied: Sequence[Varied], chance: random.Random) -> list[Varied]:
    """Siblings stay together."""
    families = loop.batched(varied, SIBLINGS)
    return [row for family in chance.sample(families, len(families)) for row in family]


def teachers_of(preset: Preset, distillation: Distillation) -> list[tuple[Preset, int]]:
    """Each teacher's preset and seed."""
    kinds = distillation.teacher
    presets = map(_plain(preset).changed, kinds if isinstance(kinds, list) else [kinds])
    return list(product(presets, range(distillation.teachers)))
