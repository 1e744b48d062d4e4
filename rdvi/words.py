"""Text in the one spelling that titles, queries and pages are compared in, and its words."""

import unicodedata
from functools import cache

import opencc
import rjieba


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


def terms(text: str) -> list[str]:
    """The words that are worth searching for. One character alone is mostly grammar."""
    return [word for word in rjieba.cut(plain(text).casefold()) if len(word) > 1 and word.isalnum()]
