"""Chinese: jieba's tagger, corrected by a dictionary that marks proper nouns."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, groupby
from pathlib import Path

import rjieba

from rdvi.taggers.reading import MAX_NAME_CHARS, Mention, Reading

CORRECTIONS = Path(__file__).with_name("chinese.txt")
# jieba's tags for people, places, organisations, other proper nouns and abbreviations.
NAME_TAGS = frozenset({"nr", "nrt", "nrfg", "ns", "nt", "nz", "j"})

# What else a longer name is made of: nouns, numbers, Latin words and directions.
_PART_TAGS = frozenset({"n", "ng", "vn", "m", "eng", "f", "b"})
# Pronouns, adverbs, conjunctions, prepositions, particles, exclamations and directions.
_GRAMMAR = "rdcpuyeozf"
_OTHER_NOUNS = frozenset({"vn", "j", "eng"})
_JOINERS = frozenset(" ·・-")
_MAX_WORDS = 5
# Chinese puts the titles of works between these marks.
_WORK = re.compile(rf"《([^《》]{{2,{MAX_NAME_CHARS}}})》")
_LONE_LATIN_WORD = re.compile(r"(?<![!-~])(?<![!-~] )[a-z][a-z\d-]{2,15}(?! ?[!-~])")


def read(text: str) -> Reading:
    tagged: list[tuple[str, str]] = rjieba.tag(text)
    works = (Mention(work[1], *work.span(1)) for work in _WORK.finditer(text))
    lone = (Mention(word[0], *word.span()) for word in _LONE_LATIN_WORD.finditer(text))
    return Reading(
        tuple(
            dict.fromkeys((*works, *lone, *_word_runs(text, tagged), *_in_guesses(text, tagged)))
        ),
        tuple(word.casefold() for word, tag in tagged if tag[0] not in _GRAMMAR or tag == "eng"),
        tuple(word.casefold() for word, tag in tagged if tag[0] == "n" or tag in _OTHER_NOUNS),
    )


def is_place(title: str) -> bool:
    return any(tag == "ns" for _, tag in rjieba.tag(title)[-1:]) and _is_name().get(title, True)


@cache
def _is_name() -> dict[str, bool]:
    lines = CORRECTIONS.read_text(encoding="utf-8").splitlines()
    return {line[1:]: line[0] == "+" for line in lines if line[0] != "#"}


@cache
def _openings() -> frozenset[str]:
    """What the dictionary's longer names begin with."""
    names = (word for word, is_name in _is_name().items() if is_name)
    return frozenset(name[:end] for name in names for end in range(1, len(name)))


def _in_guesses(text: str, tagged: Sequence[tuple[str, str]]) -> Iterator[Mention]:
    """Where jieba knows no word it guesses the boundaries, and may cut through a known name."""
    end = 0
    for known, group in groupby((word for word, _ in tagged), rjieba.has_word):
        first, end = end, end + sum(map(len, group))
        for start in () if known else range(first, end):
            for stop in range(start + 2, min(start + _MAX_WORDS, end) + 1):
                if _is_name().get(text[start:stop]):
                    yield Mention(text[start:stop], start, stop)


def _word_runs(text: str, tagged: Sequence[tuple[str, str]]) -> Iterator[Mention]:
    """Runs of whole words that the dictionary knows as a name, or that are built around one."""
    is_name, openings = _is_name(), _openings()
    starts = [0, *accumulate(len(word) for word, _ in tagged)]
    for first, (opening, _) in enumerate(tagged):
        if opening in _JOINERS:
            continue
        named, unbroken = False, True
        for last, (word, tag) in enumerate(tagged[first : first + _MAX_WORDS], first):
            if word in _JOINERS:
                continue
            start, end = starts[first], starts[last + 1]
            name = is_name.get(word, tag in NAME_TAGS or (tag == "eng" and not word.islower()))
            named |= name and (len(word) > 1 or tag != "j")
            # A character that jieba does not know is most often part of a foreign name.
            unbroken &= (
                name or tag in _PART_TAGS or tag in NAME_TAGS or (tag == "x" and word.isalpha())
            )
            run = text[start:end]
            if is_name.get(run, named and unbroken) and 1 < len(run) <= MAX_NAME_CHARS:
                yield Mention(run, start, end)
            if not unbroken and run not in openings:
                break
