"""Names in a text, and the pages that they are linked to."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple, TypeVar

import rjieba

from rdvi.words import plain

Target = TypeVar("Target")

# jieba's tags for people, places, organisations, other proper nouns and abbreviations.
_NAME_TAGS = frozenset({"nr", "nrt", "nrfg", "ns", "nt", "nz", "j"})
# What else a longer name is made of: nouns, numbers, Latin words and directions.
_PART_TAGS = frozenset({"n", "ng", "vn", "m", "eng", "f", "b"})
_JOINERS = frozenset(" ·・-")
_MAX_WORDS = 5
_MAX_NAME_CHARS = 64
# Chinese puts the titles of works between these marks.
_WORK = re.compile(rf"《([^《》]{{2,{_MAX_NAME_CHARS}}})》")


class Mention(NamedTuple):
    """A stretch of text that may be a page's title."""

    name: str
    start: int
    end: int


def mentions(text: str) -> tuple[Mention, ...]:
    """Runs of whole words around a name. Nearly every word is a title, so a tagger picks them."""
    text = plain(text)
    works = (Mention(work[1], *work.span(1)) for work in _WORK.finditer(text))
    return tuple(dict.fromkeys((*works, *_word_runs(text))))


def _word_runs(text: str) -> Iterator[Mention]:
    tagged: list[tuple[str, str]] = rjieba.tag(text)
    starts = [0, *accumulate(len(word) for word, _ in tagged)]
    for first, (opening, _) in enumerate(tagged):
        if opening in _JOINERS:
            continue
        named = False
        for last, (word, tag) in enumerate(tagged[first : first + _MAX_WORDS], first):
            if word in _JOINERS:
                continue
            if tag not in _NAME_TAGS and tag not in _PART_TAGS:
                break
            named |= tag in _NAME_TAGS or (tag == "eng" and not word.islower())
            start, end = starts[first], starts[last + 1]
            if named and 1 < end - start <= _MAX_NAME_CHARS:
                yield Mention(text[start:end], start, end)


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
    counts = Counter(mention.name for mention in mentions(text))
    return tuple(sorted(counts, key=lambda name: (-counts[name], -len(name)))[:count])
