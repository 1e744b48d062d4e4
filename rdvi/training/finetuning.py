"""Teaching a trained bundle a platform's own comments."""

import random
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from pydantic import JsonValue

from rdvi.models.bundle import Bundle
from rdvi.models.weights import verified_base
from rdvi.training import loop, scores
from rdvi.training.adapters import rank_of
from rdvi.training.bundling import publish
from rdvi.training.datasets import Row
from rdvi.training.evaluation import Serve, serving
from rdvi.training.examples import Material, draw_epoch, in_families
from rdvi.training.labelled_files import set_aside
from rdvi.training.learner import Learner
from rdvi.training.presets import Recipe
from rdvi.training.steps import named

HELD_OUT = "held_out"
_PATIENCE = 3
# A large file is checked within an epoch too.
_MAX_STEPS_UNCHECKED = 200
_LORA_RATE, _FULL_RATE = 3e-4, 2e-5


@dataclass(frozen=True)
class Finetuning:
    epochs: int
    batch_size: int
    learning_rate: float | None
    seed: int


def finetune(
    source: Bundle,
    train: Sequence[Row],
    dev: Sequence[Row],
    settings: Finetuning,
    serve: Serve,
    out: Path,
) -> Bundle:
    """When to stop is decided on a part of `train`, so that `dev` stays a fair test."""
    manifest, detector = source.manifest, source.detector
    parts = dict(zip(("taught", "checked"), set_aside(train, settings.seed), strict=True))
    retrieved = partial(Material.retrieve, language=manifest.language, sets=parts)
    material = serving(serve, source, retrieved)
    taught, checked = {"taught": material.sets["taught"]}, material.sets["checked"]
    chance = random.Random(settings.seed)
    draw = partial(draw_epoch, taught, Recipe(), chance, most=None)
    epochs = [in_families(draw(), chance) for _ in range(settings.epochs)]
    batches = [batch for epoch in epochs for batch in loop.batched(epoch, settings.batch_size)]

    torch.manual_seed(settings.seed)
    adapter = source.tensors("detector")
    rank, prompt = rank_of(adapter), (detector.template, detector.verbalizer)
    learner = Learner(verified_base(source), manifest.base, *prompt, detector.layers, adapter, rank)

    def auc() -> float:
        # A finer difference is lost in int8, so it must not decide which weights are kept.
        odds = learner.answer([row.whole for row in checked]).log_odds.round(1)
        return scores.ranked(np.array([row.ironic for row in checked]), odds.astype(float)).auc

    checkpoint = out / f"{named('finetuning', source.name, material.digest, settings)}.checkpoint"
    every = min(len(batches) // settings.epochs, _MAX_STEPS_UNCHECKED)
    steps = loop.fit(
        learner.network,
        batches,
        learner.label_loss,
        learning_rate=settings.learning_rate or (_LORA_RATE if rank else _FULL_RATE),
        checkpoint=checkpoint,
        stopping=loop.EarlyStopping(auc, every, _PATIENCE),
    )
    training: dict[str, JsonValue] = {
        "from": source.name,
        **asdict(settings),
        "steps": steps,
        "rows": {name: len(rows) for name, rows in parts.items()},
    }
    source = source.with_detector(training=training)
    bundle = publish(source, learner.adapter(), {HELD_OUT: dev}, serve, out)
    checkpoint.unlink(missing_ok=True)
    return bundle
