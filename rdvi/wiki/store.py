"""Reading a wiki store: one SQLite file, which any number of workers can share read-only."""

import sqlite3
import struct
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache, partial
from pathlib import Path
from urllib.parse import quote

import numpy as np
import structlog
from cachetools import LRUCache, cached

from rdvi import meters
from rdvi.bm25 import Postings
from rdvi.errors import SetupError
from rdvi.models.answers import Vectors
from rdvi.turns import in_turns
from rdvi.wiki.pages import Encoded, Found, Page, file_stamp
from rdvi.wiki.search import Search
from rdvi.wiki.spellings import origins, slips, sound
from rdvi.words import title_key

# Format 2 adds the table `postings`.
FORMAT_VERSION = 2
APPLICATION_ID = int.from_bytes(b"RDVI")

SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE about (language TEXT NOT NULL, ranker TEXT NOT NULL);
CREATE TABLE pages (
    id INTEGER PRIMARY KEY, title TEXT NOT NULL, url TEXT, revision INTEGER,
    popularity REAL NOT NULL, text TEXT NOT NULL
);
CREATE TABLE titles (key TEXT PRIMARY KEY, page INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE sounds (
    sound TEXT, key TEXT, page INTEGER NOT NULL, popularity REAL NOT NULL,
    PRIMARY KEY (sound, key, page)
) WITHOUT ROWID;
CREATE TABLE vectors (page INTEGER PRIMARY KEY, spans BLOB NOT NULL, vectors BLOB NOT NULL);
CREATE TABLE postings (page INTEGER PRIMARY KEY, terms TEXT NOT NULL, numbers BLOB NOT NULL);
CREATE VIRTUAL TABLE search USING fts5(title, lead, content='', tokenize='ascii');
CREATE TABLE terms (term TEXT PRIMARY KEY, pages INTEGER NOT NULL) WITHOUT ROWID;
"""

_CACHED_NAMES = 30_000
_CACHED_CHARS = 4_000_000
# A guess between several pages needs one that is this many times as popular as the next.
_CLEAR_LEAD = 3

log = structlog.get_logger()


class Store:
    """For one event loop at a time."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise SetupError(
                f"There is no wiki store at {path}. Build one with `rdvi wiki import`."
            )
        self._path = path
        self._open()

    def _open(self) -> None:
        self._stamp = file_stamp(self._path)
        try:
            # An import replaces the file and never changes it, so no lock file is needed.
            uri = f"{self._path.resolve().as_uri()}?immutable=1"
            db = sqlite3.connect(uri, uri=True, check_same_thread=False)
            if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
                raise sqlite3.DatabaseError("it is some other database")
            if (version := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
                raise SetupError(f"The wiki store {self._path} has format {version}: upgrade RDVI.")
            self.language, self.ranker = db.execute("SELECT * FROM about").fetchone()
            self._search = Search(db)
        except sqlite3.Error as error:
            raise self._unreadable(error) from error
        self._db, self.version = db, version
        self._named = lru_cache(_CACHED_NAMES)(self._look_up)
        cache: LRUCache[object, Page] = LRUCache(_CACHED_CHARS, lambda page: len(page.text) + 200)
        self._page = cached(cache, key=int)(self._read_page)

    def _follow_import(self) -> None:
        """The file that is open stays readable after it has been replaced."""
        if file_stamp(self._path) != self._stamp:
            try:
                self._open()
                log.info("wiki_store_reopened", store=str(self._path))
            except SetupError as error:
                log.error("wiki_store_not_reopened", problem=str(error))

    async def lookup(self, language: str, names: Collection[str]) -> Found:
        return await self._find(language, names, partial(self._name, False))

    async def guess(self, language: str, names: Collection[str]) -> Found:
        return await self._find(language, names, partial(self._name, True))

    async def search(self, language: str, texts: Collection[str]) -> Found:
        return await self._find(language, texts, self._matching)

    async def aclose(self) -> None:
        self._db.close()

    async def _find(
        self,
        language: str,
        queries: Collection[str],
        page_ids: Callable[[str], Sequence[int]],
    ) -> Found:
        self._follow_import()
        if language != self.language:
            return dict.fromkeys(queries, ())
        try:
            found = {q: tuple(map(self._page, page_ids(q))) async for q in in_turns(queries)}
        except sqlite3.Error as error:
            raise self._unreadable(error) from error
        meters.LOOKUPS["pages"].inc(sum(map(len, found.values())))
        return found

    def _name(self, guessing: bool, name: str) -> Sequence[int]:
        meters.LOOKUPS["names"].inc()
        return self._named(guessing, name)

    def _look_up(self, guessing: bool, name: str) -> Sequence[int]:
        meters.MISSES["names"].inc()
        return tuple((self._resembling if guessing else self._titled)(title_key(name)))

    def _titled(self, key: str) -> list[int]:
        return [
            page for (page,) in self._db.execute("SELECT page FROM titles WHERE key = ?", [key])
        ]

    def _resembling(self, key: str) -> list[int]:
        derived = (self._titled(each) or self._nearest(each, max_slips=0) for each in origins(key))
        return self._nearest(key, max_slips=1) or next(filter(None, derived), [])

    def _nearest(self, key: str, *, max_slips: int) -> list[int]:
        rows = self._db.execute(
            """SELECT key, title, page, sounds.popularity FROM sounds JOIN pages ON id = page
            WHERE sound = ? AND abs(length(key) - ?) <= 3""",
            [sound(key), len(key)],
        )
        by_slips: dict[int, dict[int, float]] = {}
        for other, title, page, popularity in rows:
            if (count := slips(key, other, title)) is not None and count <= max_slips:
                by_slips.setdefault(count, {})[page] = popularity
        if not by_slips:
            return []
        pages = by_slips[min(by_slips)]
        best, *others = sorted(pages, key=pages.__getitem__, reverse=True)
        return [] if others and pages[best] <= _CLEAR_LEAD * pages[others[0]] else [best]

    def _matching(self, text: str) -> Sequence[int]:
        return self._search.best_pages(text)

    def _read_page(self, page: int) -> Page:
        meters.MISSES["pages"].inc()
        title, url, revision, text, spans, vectors = self._db.execute(
            """SELECT title, url, revision, text, spans, vectors
            FROM pages LEFT JOIN vectors ON page = id WHERE id = ?""",
            [page],
        ).fetchone()
        encoded = None
        if spans:
            pairs = list(struct.iter_unpack("<ii", spans))
            rows = np.frombuffer(vectors, "<f2").reshape(len(pairs), -1)
            encoded = Encoded(pairs, Vectors(rows, self.ranker), self._postings(page))
        url = url or f"https://{self.language}.wikipedia.org/wiki/{quote(title.replace(' ', '_'))}"
        return Page(title, url, revision, text, encoded)

    def _postings(self, page: int) -> Postings | None:
        if self.version == 1:
            return None
        query = "SELECT terms, numbers FROM postings WHERE page = ?"
        return Postings(*self._db.execute(query, [page]).fetchone())

    def _unreadable(self, error: sqlite3.Error) -> SetupError:
        return SetupError(
            f"{self._path} is not a whole wiki store ({error}). Build one with `rdvi wiki import`."
        )
