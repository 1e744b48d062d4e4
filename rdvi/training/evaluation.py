"""Labelling rows as they are served, and scoring the labels."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar

import numpy as np

from rdvi.errors import RejectedError, SetupError
from rdvi.events import Label
from rdvi.models.bundle import Bundle
from rdvi.pipeline import Pipeline
from rdvi.training import scores
from rdvi.training.datasets import Row, Sets

Result = TypeVar("Result")
# A pipeline for one bundle, to be called inside an event loop.
Serve = Callable[[Bundle], Pipeline]

_ROWS_AT_ONCE = 1024


class Labelled(NamedTuple):
    rows: list[Row]
    labels: list[Label]
    rejected: int

    @property
    def truth(self) -> scores.Truth:
        return np.array([row.ironic for row in self.rows])

    @property
    def probabilities(self) -> scores.Values:
        return np.array([label.probability for label in self.labels])


def serving(serve: Serve, bundle: Bundle, work: Callable[[Pipeline], Awaitable[Result]]) -> Result:
    """In an event loop of its own, since one that ran beside training would swallow Ctrl-C."""

    async def run() -> Result:
        async with serve(bundle) as pipeline:
            return await work(pipeline)

    return asyncio.run(run())


def label_sets(serve: Serve, bundle: Bundle, sets: Sets) -> dict[str, Labelled]:
    async def label(pipeline: Pipeline) -> dict[str, Labelled]:
        return {name: await _label(pipeline, name, list(rows)) for name, rows in sets.items()}

    return serving(serve, bundle, label)


async def _label(pipeline: Pipeline, name: str, rows: list[Row]) -> Labelled:
    jobs = [row.job for row in rows]
    results = [
        result
        for start in range(0, len(jobs), _ROWS_AT_ONCE)
        for result in await pipeline.label(jobs[start : start + _ROWS_AT_ONCE])
    ]
    kept = [row for row, each in zip(rows, results, strict=True) if isinstance(each, Label)]
    if {row.ironic for row in kept} != {row.ironic for row in rows}:
        reason = next(each.detail for each in results if isinstance(each, RejectedError))
        raise SetupError(f"Too many rows of {name} were rejected to score it: {reason}.")
    labels = [each for each in results if isinstance(each, Label)]
    return Labelled(kept, labels, len(rows) - len(kept))


def score(labelled: Labelled) -> dict[str, float]:
    labels, truth = labelled.labels, labelled.truth
    return scores.rounded(
        {
            "rows": len(labels),
            "rejected": labelled.rejected,
            **scores.ranked(truth, labelled.probabilities)._asdict(),
            **scores.verdicts(truth, np.array([label.ironic for label in labels])),
            "with_evidence": sum(bool(label.evidence) for label in labels) / len(labels),
        }
    )
