"""A store's full-text search. FTS5 scores each term once, and numpy adds the terms of a query.

That gives FTS5's own ranking, without its cost of a microsecond for each page that has any term.
"""

import sqlite3
from typing import NamedTuple

import numpy as np
import orjson
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from rdvi import meters
from rdvi.wiki.pages import SEARCH_HITS
from rdvi.words import terms, words

# A query keeps its rarest terms, as long as they have no more pages between them than this.
_MAX_POSTINGS = 10_000
_CACHED_POSTINGS = 2_500_000
# What an entry costs beside its arrays, counted in postings.
_ENTRY_POSTINGS = 30


class _Postings(NamedTuple):
    pages: NDArray[np.int64]
    scores: NDArray[np.float64]


class Search:
    """For one thread at a time."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        (last_page,) = db.execute("SELECT max(id) FROM pages").fetchone()
        self._sums = np.zeros(last_page + 1)
        kept: LRUCache[object, _Postings] = LRUCache(
            _CACHED_POSTINGS, lambda each: len(each.pages) + _ENTRY_POSTINGS
        )
        self._postings = cached(kept, key=str)(self._read_postings)

    def best_pages(self, text: str) -> list[int]:
        known = self._db.execute(
            "SELECT pages, term FROM json_each(?) CROSS JOIN terms ON term = value",
            [orjson.dumps(list(set(terms(words(text))))).decode()],
        )
        rarest, total = [], 0
        for count, term in sorted(known):
            if (total := total + count) > _MAX_POSTINGS:
                break
            rarest.append(self._postings(term))
        if not rarest:
            return []
        meters.LOOKUPS["postings"].inc(len(rarest))
        pages, scores = map(np.concatenate, zip(*rarest, strict=True))
        np.add.at(self._sums, pages, scores)
        sums = self._sums[pages]
        self._sums[pages] = 0
        best: list[int] = []
        while len(best) < SEARCH_HITS and (top := sums.max()):
            best.append(int(pages[sums == top].min()))
            sums[pages == best[-1]] = 0
        return best

    def _read_postings(self, term: str) -> _Postings:
        meters.MISSES["postings"].inc()
        # A term is letters and digits alone, and is quoted, so it is never read as FTS5 syntax.
        rows = self._db.execute(
            "SELECT rowid, -bm25(search, 4, 1) FROM search WHERE search MATCH ?", [f'"{term}"']
        )
        found = np.fromiter(rows, [("page", np.int64), ("score", np.float64)])
        return _Postings(found["page"].copy(), found["score"].copy())
