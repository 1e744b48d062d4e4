"""Text in the one spelling that titles, queries and pages are compared in, and its words."""

import re
import threading
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache

import opencc
import rjieba
from Stemmer import Stemmer

HAN = re.compile("[\u3400-\u9fff]")

_WORD = re.compile(r"[^\W_]+")
# Its own cache is slower than having none.
_stemmer, _stemming = Stemmer("english", 0), threading.Lock()


@cache
def _converter() -> opencc.OpenCC:
    return opencc.OpenCC("t2s")


def simplify(text: str) -> str:
    """Turn Traditional Chinese into Simplified."""
    # OpenCC works on C strings, and drops whatever follows a NUL.
    return text if text.isascii() else str(_converter().convert(text.replace("\0", " ")))


def plain(text: str) -> str:
    """Remove differences of script and width, and keep letter case, which marks names."""
    return simplify(unicodedata.normalize("NFKC", text))


def title_key(title: str) -> str:
    """The form under which all spellings of a title meet."""
    return " ".join(plain(title).replace("_", " ").casefold().split())


def words(text: str) -> list[str]:
    """Those that are worth searching for. One character alone is mostly grammar."""
    text = plain(text).casefold()
    found = rjieba.cut(text) if HAN.search(text) else _WORD.findall(text)
    return [word for word in found if len(word) > 1 and word.isalnum()]


def terms(folded: Iterable[str]) -> list[str]:
    """Words as indexes hold them, so that `tariff` finds `tariffs`."""
    return [_stem(word) if word.isascii() else word for word in folded]


@lru_cache(maxsize=32768)
def _stem(word: str) -> str:
    with _stemming:
        return str(_stemmer.stemWord(word))
