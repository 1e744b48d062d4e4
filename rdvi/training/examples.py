"""Rows as the serving pipeline puts them to the detector, and how an epoch is drawn from them."""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import orjson

from rdvi.models.manifest import digest
from rdvi.pipeline import Pipeline
from rdvi.prompt import Question
from rdvi.training.datasets import Row, Sets
from rdvi.training.presets import Recipe

# So many rows in turn share their context and knowledge, which a batch then computes once.
SIBLINGS = 4
_ROWS_PER_CLASS = 2000
_RETRIEVED_AT_ONCE = 1024


class Example(NamedTuple):
    """A row with its context and, retrieved afresh, without."""

    whole: Question
    without_context: Question
    ironic: bool


Examples = Mapping[str, Sequence[Example]]


class Drawn(NamedTuple):
    question: Question
    # The label, or a teacher's log-odds.
    target: float
    weight: float = 1.0


@dataclass(frozen=True)
class Material:
    """All that a detector is trained on."""

    sets: Examples
    # Comments without labels.
    unlabelled: Sequence[Question] = ()
    # Sentences of any kind, for words that no comment has.
    prose: Sequence[str] = ()

    @classmethod
    async def retrieve(
        cls, pipeline: Pipeline, language: str, sets: Sets, prose: Sequence[str] = ()
    ) -> Self:
        turns = (
            Question(turn, parent)
            for rows in sets.values()
            for row in rows
            for parent, turn in pairwise(("", *row.thread))
            if turn.strip()
        )
        examples = {name: await _examples(pipeline, language, rows) for name, rows in sets.items()}
        return cls(examples, list(dict.fromkeys(turns)), prose)

    @cached_property
    def digest(self) -> str:
        return digest(orjson.dumps([self.sets, self.unlabelled, self.prose], default=list).decode())

    @property
    def comments(self) -> list[Question]:
        return [*(row.whole for rows in self.sets.values() for row in rows), *self.unlabelled]


async def ask(pipeline: Pipeline, language: str, rows: Sequence[Row]) -> list[Question]:
    jobs = [row.job for row in rows]
    return [
        question
        for start in range(0, len(jobs), _RETRIEVED_AT_ONCE)
        for question, _ in await pipeline.ask(language, jobs[start : start + _RETRIEVED_AT_ONCE])
    ]


async def _examples(pipeline: Pipeline, language: str, rows: Sequence[Row]) -> list[Example]:
    whole = await ask(pipeline, language, rows)
    bare = [
        Row(row.comment.model_copy(update={"context": None}), row.ironic)
        for row, question in zip(rows, whole, strict=True)
        if question.context
    ]
    alone = iter(await ask(pipeline, language, bare))
    return [
        Example(question, next(alone) if question.context else question, row.ironic)
        for row, question in zip(rows, whole, strict=True)
    ]


def draw_epoch(
    sets: Examples, recipe: Recipe, chance: random.Random, most: int | None = _ROWS_PER_CLASS
) -> list[Drawn]:
    """Within each set both classes weigh the same, so a row's source says nothing of its label.

    A very large class is sampled anew for each epoch, which costs less than weighting it down.
    """
    drawn = [row for rows in sets.values() for row in _draw_set(rows, recipe, chance, most)]
    chance.shuffle(drawn)
    return drawn


def in_families(drawn: Sequence[Drawn], chance: random.Random) -> list[Drawn]:
    """The same rows, in a random order of small groups that have one context."""
    stories = defaultdict(list)
    for number, row in enumerate(drawn):
        stories[row.question.context or number].append(row)
    families = [
        rows[start : start + SIBLINGS]
        for rows in stories.values()
        for start in range(0, len(rows), SIBLINGS)
    ]
    chance.shuffle(families)
    return [row for family in families for row in family]


def _draw_set(
    rows: Sequence[Example], recipe: Recipe, chance: random.Random, most: int | None
) -> Iterator[Drawn]:
    classes = [[row for row in rows if row.ironic == ironic] for ironic in (False, True)]
    samples = [chance.sample(each, min(len(each), most or len(each))) for each in classes]
    for sample in samples:
        weight = sum(map(len, samples)) / (2 * len(sample))
        for row in sample:
            question = row.without_context if chance.random() < recipe.drop_context else row.whole
            if chance.random() < recipe.drop_knowledge:
                question = question._replace(knowledge=())
            yield Drawn(question, row.ironic, weight)
