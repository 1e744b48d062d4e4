"""Other ways in which people write a title: short forms, and near misses."""

import re
from collections import Counter
from collections.abc import Iterator

from anyascii import anyascii
from rapidfuzz.distance import OSA, Prefix

from rdvi.words import HAN, plain

_QUALIFIER = re.compile(r" ?\([^()]+\)$|, .+$")
_NAME_DOT = re.compile("[·・•‧]")
_LEGAL_FORM = re.compile(r"(股份)?(有限)?(公司|集团)$|,? (Inc|Corp|Ltd|Co)\.?$| Corporation$")
_NOT_SPOKEN = re.compile(r"[\W_]+")
_UNSURE_LETTERS = re.compile(r"(?<=.)[aeiouy]|(.)(?=\1)")
_LIFE_DATES = re.compile(r"\bborn\b|\d{3,4}\)? ?[–-] ?[\w ,]{0,14}\d{3,4}\)")
_PERSONAL = re.compile(r"\b(?:he|she|who)\b", re.IGNORECASE)
_DEFINING_VERB = re.compile(r" (?:is|are|was|were) ")
_ALSO_KNOWN = re.compile(
    r"\b(?:known as|called|or) (?:the )?([A-Z][a-z]+(?: [A-Z]\w+)*)(?=[,;)]| or )"
)
_ACRONYM = re.compile(r"\(([A-Z]{3,})\)")
# The endings of a people or a creed, each with what it may have replaced.
_ENDINGS = {
    "an": ("a", "o"),
    "ian": ("", "a", "ianity"),
    "ese": ("",),
    "i": ("",),
    "ic": ("",),
    "im": ("im",),
    "ish": ("ain", "and", "eland", "en", "ey"),
    "ist": ("ism",),
}
_MIN_ORIGIN_LETTERS = 4
_OF_A_PEOPLE = re.compile(r"\b[A-Z][a-z]{2,}(?:an|ese|ish|ch|ist|i)\b")
_LEAD_CHARS = 300
_OPENING_CHARS = 3000
_MIN_HAN_CHARS = 4
_MIN_LATIN_LETTERS = 8


def short_forms(title: str, text: str) -> set[str]:
    """A title without its qualifier or legal form, a family name, and what the lead calls it."""
    title = plain(title)
    bare = _QUALIFIER.sub("", title)
    forms = {bare, _LEGAL_FORM.sub("", bare), _NAME_DOT.split(bare)[-1]}
    if not HAN.search(title):
        forms.update(_english_forms(bare, text))
    return {form for form in forms if len(form) > 1 and form != title}


def _english_forms(title: str, text: str) -> Iterator[str]:
    lead = text[:_LEAD_CHARS]
    subject, *definition = _DEFINING_VERB.split(lead, maxsplit=1)
    if definition:
        naming = subject.partition(title)[2]
        yield from _ALSO_KNOWN.findall(naming)
        yield from (each for each in _ACRONYM.findall(naming) if title.startswith(each[0]))
    *given, last = title.split() or [""]
    if given:
        introduced = subject.startswith(given[0]) and subject.endswith(last)
        if title.istitle() and (
            _LIFE_DATES.search(lead) or (introduced and _PERSONAL.search(lead))
        ):
            yield last
        initials = "".join(word[0] for word in (*given, last) if word[0].isupper())
        if last[0].isupper() and initials in _NOT_SPOKEN.split(lead.replace(".", "")):
            yield initials
    elif f" {title.lower()} " not in text[:_OPENING_CHARS]:
        # A page about Germany or Buddhism keeps saying German or Buddhist.
        for word, count in Counter(_OF_A_PEOPLE.findall(text, 0, _OPENING_CHARS)).items():
            stem = 2 if word.endswith("ch") else max(len(title) - 4, 3)
            if count > 1 and Prefix.similarity(word, title) >= stem:
                yield from (word, f"{word}s")


def origins(key: str) -> list[str]:
    """What an English word such as `canadians` or `buddhist` may be derived from."""
    word = key.removesuffix("s")
    found = [
        word.removesuffix(ending) + replaced
        for ending, replacements in _ENDINGS.items()
        if word.endswith(ending)
        for replaced in replacements
    ]
    return [each for each in found if len(each) >= _MIN_ORIGIN_LETTERS]


def sound(key: str) -> str:
    """What a title and its near misses share: pinyin in Chinese, and the consonants elsewhere.

    Chinese is typed by sound, so a wrong character is nearly always a homophone.
    """
    spoken = _NOT_SPOKEN.sub("", anyascii(key).lower())
    return spoken if HAN.search(key) else _UNSURE_LETTERS.sub("", spoken)


def slips(key: str, other: str, title: str) -> int | None:
    """By how many characters `key` misses a key of the same sound. None if it is another name."""
    chinese = bool(HAN.search(key))
    typed, meant = (
        _NOT_SPOKEN.sub("", each if chinese else anyascii(each)) for each in (key, other)
    )
    # Three characters are a whole Chinese name, and its homophone is someone else's.
    enough = _MIN_HAN_CHARS - bool(_NAME_DOT.search(title)) if chinese else _MIN_LATIN_LETTERS
    allowed = int(len(typed) >= enough)
    distance = OSA.distance(typed, meant, score_cutoff=allowed)
    return distance if distance <= allowed else None
