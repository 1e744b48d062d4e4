"""English: TextBlob's tagger, with capitals believed only where the writer chose them."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from rdvi.taggers.pattern import find_tags, lexicon, spelling
from rdvi.taggers.reading import MAX_NAME_CHARS, Mention, Reading

_TOKEN = re.compile(r"https?://\S+|[@#]\w+|(?:[A-Z]\.){2,}|\w+n['’]t|['’]\w+|\w+|\S")
_OPENERS = frozenset('.!?:"“(*\n')
_LINKS = frozenset(
    {"of", "the", "and", "for", "de", "van", "von", "bin", "al", "&", "-", ".", "'s"}
)
# An adjective that only occurs with a capital is one such as Jewish.
_NAME_TAGS = ("NNP", "NNPS", "JJ")
_KEYWORD_TAGS = ("NN", "VB", "JJ", "CD")
_MAX_WORDS = 7


class _Word(NamedTuple):
    start: int
    end: int
    # It can be a name by itself.
    name: bool
    # It can open or close a longer name.
    edge: bool


def read(text: str) -> Reading:
    tokens = list(_TOKEN.finditer(text))
    spelled = [token[0] for token in tokens]
    tags: list[str] = [tag for _, tag in find_tags(spelled, lexicon)]
    # With a word's place at each end, for the first and the last one's neighbours.
    capitals = [False, *(word[0].isupper() and word != "I" for word in spelled), False]
    words = []
    previous = "."
    for index, (token, word, tag) in enumerate(zip(tokens, spelled, tags, strict=True)):
        before, capitalised, after = capitals[index : index + 3]
        name = _is_name(word, tag, capitalised and not (before or after or previous in _OPENERS))
        # Capitals after an article are initials, also where they spell a word: the US, the WHO.
        name |= previous == "the" and word.isupper() and len(word) > 1
        words.append(_Word(*token.span(), name, name or capitalised))
        previous = word
    folded = [(w.casefold(), tag[:2]) for w, tag in zip(spelled, tags, strict=True) if w.isalnum()]
    return Reading(
        tuple(_word_runs(text, words)),
        tuple(word for word, tag in folded if tag in _KEYWORD_TAGS),
        tuple(word for word, tag in folded if tag == "NN"),
    )


@lru_cache(maxsize=32768)
def _is_name(word: str, tag: str, chosen_capital: bool) -> bool:
    """A capital says little at the start of a sentence, in a title, or when someone shouts."""
    lower = word.lower()
    if len(word) < 2 or not word[0].isalpha():
        return False
    if lower not in lexicon:
        known = (lexicon.get(each, "") for each in (word.title(), word.upper()))
        return word != lower or (len(word) > 3 and any(each in _NAME_TAGS for each in known))
    if word == lower or tag not in _NAME_TAGS:
        return False
    # `spelling` counts words in a corpus of prose. One that it lacks is rare, as `trump` is.
    return chosen_capital or (tag != "JJ" and lower not in spelling)


def _word_runs(text: str, words: Sequence[_Word]) -> Iterator[Mention]:
    for first, opening in enumerate(words):
        if not opening.edge:
            continue
        for word in words[first : first + _MAX_WORDS]:
            spelled = text[word.start : word.end]
            if word is opening:
                # Beside another name it is a part of that one, and its own page is someone else's.
                beside = (*words[max(first - 1, 0) : first], *words[first + 1 : first + 2])
                possible = word.name and not any(each.name for each in beside)
            elif word.edge or spelled.isdecimal():
                possible = True
            elif spelled in _LINKS:
                continue
            else:
                break
            run = text[opening.start : word.end]
            if possible and len(run) <= MAX_NAME_CHARS:
                # Past its first letter, a live wiki's title depends on letter case.
                yield Mention(run.title() if run.islower() else run, opening.start, word.end)
