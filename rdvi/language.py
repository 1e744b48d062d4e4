"""Which model a comment goes to."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import regex

from rdvi.errors import Reason, RejectedError

_UNDECLARED = {"", "und", "auto", "unknown", "mul", "zxx"}
_ALIASES = {"zho": "zh", "chi": "zh", "cmn": "zh", "chinese": "zh", "eng": "en", "english": "en"}
_NOT_PROSE = regex.compile(r"https?://[!-~]+|[@#][\p{Latin}\d_]+")
_HAN = regex.compile(r"\p{Han}")
# Single kana and jamo turn up in emoticons and in Chinese shop signs. Runs of them do not.
_KANA = regex.compile(r"[\p{Hiragana}\p{Katakana}]")
_HIRAGANA_WORD = regex.compile(r"(?V1)\p{Hiragana}{2}|\p{Han}[\p{Hiragana}--の]")
_HANGUL = regex.compile(r"[가-힣]")
_LATIN_WORD = regex.compile(r"\p{Latin}{2,}")
_OTHER_WORD = regex.compile(
    r"(?V1)[[\p{L}\p{M}]--[\p{Latin}\p{Han}\p{Hiragana}\p{Katakana}\p{Common}\p{Inherited}]]{3,}"
)
_MIN_WORDS = 4
_MIN_LETTERS = 4
_MIN_OTHER_LETTERS = 8
_CERTAIN = 0.9


def primary(tag: str | None) -> str | None:
    """`zh` for `zh-CN`, `ZH_tw` or `zho`. None for a tag that names no language."""
    code = re.split("[-_]", (tag or "").strip().lower())[0]
    return None if code in _UNDECLARED else _ALIASES.get(code, code)


def choose_language(
    served: Sequence[str], text: str, tag: str | None, context: str, context_tag: str | None
) -> str:
    """A comment too short to tell takes its context's language, else the default for its script."""
    if language := primary(tag) or _evident(text):
        if language in served:
            return language
        # A declared tag is the user's text, so only one that looks like a code is repeated.
        name = language if re.fullmatch("[a-z]{2,3}", language) else "the declared language"
        raise RejectedError(
            Reason.UNSUPPORTED_LANGUAGE,
            f"no model for {name}; there is one for {', '.join(served)}",
        )
    if len(served) == 1:
        return served[0]
    by_script = "en" if _LATIN_WORD.search(text) and not _HAN.search(text) else "zh"
    guesses = (primary(context_tag), _evident(context), by_script)
    return next((guess for guess in guesses if guess and guess in served), served[0])


def _evident(text: str) -> str | None:
    """The language that a text is clearly in. Chinese is told by its script, which is quicker."""
    text = _NOT_PROSE.sub(" ", text)
    han, kana = len(_HAN.findall(text)), len(set(_KANA.findall(text)))
    if kana >= _MIN_LETTERS and 3 * len(_KANA.findall(text)) >= han and _HIRAGANA_WORD.search(text):
        return "ja"
    if len(set(_HANGUL.findall(text))) >= max(_MIN_LETTERS, han):
        return "ko"
    latin = {word.lower() for word in _LATIN_WORD.findall(text)}
    other = _OTHER_WORD.findall(text)
    if han and 2 * han >= len(latin) + len(other):
        return "zh"
    foreign_script = len(set("".join(other))) >= _MIN_OTHER_LETTERS
    if not foreign_script and len(latin) < _MIN_WORDS:
        return None
    language, chance = identifier().classify(text)
    return primary(language) if foreign_script or chance >= _CERTAIN else None


@cache
def identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
