"""Sentences and the segments around them, as spans, so that evidence stays verbatim."""

import re
from collections.abc import Sequence

from rdvi.bm25 import Postings
from rdvi.words import terms, words

Span = tuple[int, int]

# Lists and tables arrive as text without stops. They are cut so that each piece can be read whole.
MAX_SENTENCE_CHARS = 400
# A shorter "sentence" is a heading or a caption.
_MIN_ANCHOR_CHARS = 10

_CLOSERS = "”’」』）》】\"')\\]"
_ABBREVIATIONS = ("Mr", "Mrs", "Ms", "Dr", "Prof", "St", "Jr", "Sr", "Gen", "Inc", "Co", "No", "vs")
_NOT_ABBREVIATED = "".join(rf"(?<!\b{word})" for word in (*_ABBREVIATIONS, "[A-Za-z]"))
_SENTENCE = re.compile(
    rf"""\S[^\n]{{0,{MAX_SENTENCE_CHARS - 1}}}?
    (?: (?<=[。！？!?]) [。！？!?]{{0,4}} [{_CLOSERS}]{{0,4}}
      | (?=\.) {_NOT_ABBREVIATED} \. [{_CLOSERS}]{{0,4}} (?=\s+[^a-z\s])
      | (?=[^\S\n]{{0,8}}(?:\n|\Z))
    )
    | \S[^\n]{{0,{MAX_SENTENCE_CHARS - 1}}}""",
    re.VERBOSE,
)


def sentences(text: str) -> list[Span]:
    """Cut text at stops and line ends. A closing quote stays with its sentence."""
    return [match.span() for match in _SENTENCE.finditer(text)]


def anchors(spans: Sequence[Span]) -> list[int]:
    """Which sentences can be the middle of a segment."""
    return [index for index, (start, end) in enumerate(spans) if end - start >= _MIN_ANCHOR_CHARS]


def postings(text: str, spans: Sequence[Span], indexed: Sequence[int]) -> Postings:
    return Postings.of([terms(words(text[slice(*spans[index])])) for index in indexed])


def segment(spans: Sequence[Span], anchor: int, *, window: int, max_chars: int) -> Span:
    """The `window` sentences around an anchor, less the outer ones that would not fit."""
    first = max(anchor - (window - 1) // 2, 0)
    last = min(anchor + window // 2, len(spans) - 1)
    while first < last and spans[last][1] - spans[first][0] > max_chars:
        if anchor - first >= last - anchor:
            first += 1
        else:
            last -= 1
    return spans[first][0], spans[last][1]
