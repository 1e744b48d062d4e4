"""Many unlabelled variations of few comments, on which a student can watch its teachers."""

import random
import re
from collections.abc import Sequence
from functools import cache

import rjieba

from rdvi.prompt import Question
from rdvi.training.examples import SIBLINGS, Material, draw_epoch
from rdvi.training.presets import Recipe
from rdvi.words import HAN

_MAX_WORDS = 60
_UNLABELLED_SHARE = 0.35
_OTHER_CONTEXT_SHARE = 0.1
_PROSE_SHARE = 0.3
_WORD = re.compile(r"\s*\S+")

Words = Sequence[str]


def variations(material: Material, count: int) -> list[Question]:
    """The same material always gives the same ones, and a smaller count gives the first of them."""
    chance = random.Random(0)
    comments = material.comments
    words = cache(_words)

    def other() -> Words:
        if material.prose and chance.random() < _PROSE_SHARE:
            return words(chance.choice(material.prose))
        return words(chance.choice(comments).text)

    found: list[Question] = []
    while len(found) < count:
        for question, *_ in draw_epoch(material.sets, Recipe(), chance):
            if material.unlabelled and chance.random() < _UNLABELLED_SHARE:
                question = chance.choice(material.unlabelled)
            elif chance.random() < _OTHER_CONTEXT_SHARE:
                question = chance.choice(comments)._replace(text=question.text)
            for _ in range(SIBLINGS):
                varied = "".join(_vary(words(question.text), other(), other(), chance)).strip()
                found.append(question._replace(text=varied or question.text))
    return found[:count]


def _words(text: str) -> Words:
    found: Words = rjieba.cut(text) if HAN.search(text) else _WORD.findall(f" {text}")
    return found[:_MAX_WORDS] or [text]


def _vary(own: Words, other: Words, third: Words, chance: random.Random) -> Words:
    def span(words: Words, share: float) -> slice:
        length = chance.randint(1, max(round(share * len(words)), 1))
        start = chance.randint(0, len(words) - length)
        return slice(start, start + length)

    def spliced(words: Words, donor: Words) -> Words:
        gap = span(words, 0.5)
        return [*words[: gap.start], *donor[span(donor, 0.5)], *words[gap.stop :]]

    cut, other_cut = chance.randint(0, len(own)), chance.randint(0, len(other))
    match chance.choices(range(7), weights=(2, 2, 3, 3, 4, 3, 3))[0]:
        case 0:
            return own
        case 1:
            return own[span(own, 1)]
        case 2:
            return [*own[:cut], *other[other_cut:]]
        case 3:
            return [*other[:other_cut], *own[cut:]]
        case 4:
            return spliced(own, other)
        case 5:
            return spliced(spliced(own, other), third)
    return [chance.choice(other) if chance.random() < 0.2 else word for word in own]
