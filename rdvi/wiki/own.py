"""The operator's own pages: one JSON Lines or CSV file, read again whenever it changes."""

import re
import threading
import time
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import rjieba
import structlog
from pydantic import BeforeValidator, Field, StringConstraints

from rdvi.errors import RejectedError, SetupError
from rdvi.events import Event
from rdvi.files import EventFile
from rdvi.language import primary
from rdvi.parsing import Parser
from rdvi.taggers.reading import MAX_NAME_CHARS, Mention
from rdvi.wiki.pages import MAX_PAGE_CHARS, Page, file_stamp
from rdvi.words import plain, title_key

_MAX_FILE_BYTES = 64 * 2**20
# A file that has only just changed may be half written.
_SETTLE_SECONDS = 1

log = structlog.get_logger()


def _listed(value: Any) -> Any:
    """A cell holds several titles between bars, which no wiki's title contains."""
    return (
        [part for part in re.split("[|｜]", value) if part.strip()] if type(value) is str else value
    )


_Title = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_NAME_CHARS),
    Field(coerce_numbers_to_str=True),
]


class Note(Event):
    title: _Title
    text: Annotated[str, Field(pattern=r"\S", max_length=MAX_PAGE_CHARS)]
    redirects: Annotated[tuple[_Title, ...], BeforeValidator(_listed)] = ()
    url: str | None = None
    lang: str | None = None


class Edition:
    """The pages as they stood at one time."""

    def __init__(self, notes: list[Note]) -> None:
        # A later row replaces an earlier one, and a title beats a redirect.
        latest = {(primary(note.lang), title_key(note.title)): note for note in notes}
        titled = {
            place: Page(
                note.title, note.url or f"own:{quote(note.title)}", None, note.text, own=True
            )
            for place, note in latest.items()
        }
        redirected = {
            (language, title_key(redirect)): titled[language, key]
            for (language, key), note in latest.items()
            for redirect in note.redirects
        }
        self._pages = redirected | titled
        self._prefixes = {key[:end] for _, key in self._pages for end in range(1, len(key) + 1)}

    def titled(self, language: str, name: str) -> Page | None:
        if not self._pages:
            return None
        key = title_key(name)
        return self._pages.get((language, key)) or self._pages.get((None, key))

    def mentions(self, language: str, text: str) -> Iterator[Mention]:
        """No tagger knows a new meme, so any run of whole words that is a title counts."""
        if not self._pages:
            return
        text = plain(text)
        # Without its HMM, jieba leaves unknown words in single characters instead of guessing.
        ends = list(accumulate(map(len, rjieba.cut(text, False))))
        for first, start in enumerate([0, *ends[:-1]]):
            for end in ends[first : first + MAX_NAME_CHARS]:
                name = text[start:end]
                if name[0].isspace() or " ".join(name.casefold().split()) not in self._prefixes:
                    break
                if not name[-1].isspace() and self.titled(language, name):
                    yield Mention(name, start, end)


class OwnPages:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._stamp = file_stamp(path)
        self._edition = self._read()

    def current(self) -> Edition:
        """A file that has turned bad must not stop the stream, so its last good state is kept."""
        with self._lock:
            stamp = file_stamp(self._path)
            settling = stamp and 0 <= time.time() - stamp.modified < _SETTLE_SECONDS
            if stamp != self._stamp and not settling:
                self._stamp = stamp
                try:
                    self._edition = self._read()
                    log.info("own_pages_reloaded", file=str(self._path))
                except SetupError as error:
                    log.error("own_pages_not_reloaded", problem=str(error))
            return self._edition

    def _read(self) -> Edition:
        try:
            if self._path.stat().st_size > _MAX_FILE_BYTES:
                raise SetupError(
                    f"{self._path} has over {_MAX_FILE_BYTES // 2**20} MB. "
                    "Make a store of that many pages with `rdvi wiki import`."
                )
            file = self._path.open("rb")
        except OSError as error:
            raise SetupError(f"Cannot read your own pages: {error}") from error
        notes = []
        for row in EventFile(file, str(self._path), Parser(Note), "utf-8"):
            if isinstance(row.event, RejectedError):
                raise SetupError(f"{self._path}, line {row.source.line}: {row.event.detail}")
            notes.append(row.event)
        return Edition(notes)
