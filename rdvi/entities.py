"""Names in a text, and the pages that they are linked to."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from rdvi.taggers import chinese
from rdvi.taggers.reading import Mention, Reading
from rdvi.words import HAN, plain

Target = TypeVar("Target")

_LATIN_WORD = re.compile(r"[A-Za-z]{2,}")
_MIN_LATIN_WORDS = 2
_QUALIFIER = re.compile(r"[ _]?\(.*\)$")
_DEFINED_AS_PLACE = re.compile(
    r"[^.]{0,300}?\bis (?:an?|the) (?:[\w-]+,? ){0,5}?"
    r"(?:city|continent|country|kingdom|nation|province|region|republic|state)\b"
)


def read(text: str) -> Reading:
    """Positions count in `plain(text)`. The text's script chooses the tagger."""
    text = plain(text)
    if len(_LATIN_WORD.findall(text)) < max(2 * len(HAN.findall(text)), _MIN_LATIN_WORDS):
        return chinese.read(text)
    # Its dictionaries take time and memory, which a Chinese feed may never need.
    from rdvi.taggers import english

    return english.read(text)


def is_place(title: str, text: str) -> bool:
    """Whether a page is about a country, a city or the like."""
    if HAN.search(title):
        return chinese.is_place(_QUALIFIER.sub("", plain(title)))
    return _DEFINED_AS_PLACE.match(re.sub(r"\([^()]*\)", "", text[:600])) is not None


def link(found: Sequence[Mention], target_of: Callable[[str], Target | None]) -> list[Target]:
    """The mentions' targets in reading order. Where mentions overlap, the longest wins."""
    taken: set[int] = set()
    linked = []
    for name, start, end in sorted(found, key=lambda mention: mention.start - mention.end):
        if taken.isdisjoint(range(start, end)) and (target := target_of(name)) is not None:
            taken.update(range(start, end))
            linked.append((start, target))
    return [target for _, target in sorted(linked, key=lambda pair: pair[0])]


def leading_names(text: str, count: int) -> tuple[str, ...]:
    """The names that a long text uses most, the longer one first where two are as common."""
    counts = Counter(mention.name for mention in read(text).mentions)
    return tuple(sorted(counts, key=lambda name: (-counts[name], -len(name)))[:count])
