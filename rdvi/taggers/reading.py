"""What a tagger finds in a text."""

from typing import NamedTuple

MAX_NAME_CHARS = 64


class Mention(NamedTuple):
    """A stretch of text that may be a page's title."""

    name: str
    start: int
    end: int


class Reading(NamedTuple):
    mentions: tuple[Mention, ...]
    # In lower case: the words that are not grammar, and the nouns among them.
    keywords: tuple[str, ...]
    nouns: tuple[str, ...]
