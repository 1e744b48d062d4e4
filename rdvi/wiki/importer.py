"""Building a wiki store."""

import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock, Timeout
from tqdm import tqdm

from rdvi.errors import SetupError
from rdvi.models.engines import RankerEngine
from rdvi.segments import Span, anchors, postings, sentences
from rdvi.wiki.dump import read_articles
from rdvi.wiki.pages import MAX_PAGE_CHARS
from rdvi.wiki.spellings import short_forms, sound
from rdvi.wiki.store import APPLICATION_ID, SCHEMA
from rdvi.words import terms, title_key, words

# Search covers a page's title, redirects and opening, which say what it is about.
_LEAD_CHARS = 300
# Where two pages claim a name, the lower kind wins.
_TITLE, _REDIRECT, _SHORT_FORM = range(3)
# Enough to keep every core or a GPU busy, and little enough to stop on time.
_SENTENCES_AT_ONCE = 1000


class Imported(NamedTuple):
    pages: int
    with_vectors: int


class _Cut(NamedTuple):
    page: int
    text: str
    spans: list[Span]


def import_wiki(
    dumps: Sequence[Path],
    store: Path,
    language: str,
    ranker: RankerEngine | None,
    vector_seconds: float,
) -> Imported:
    """Build the store beside its place and move it there whole, so a failure changes nothing."""
    partial = store.with_name(f"{store.name}.partial")
    try:
        _refuse_to_overwrite(store)
        store.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(store.with_name(f"{store.name}.lock"), blocking=False):
            partial.unlink(missing_ok=True)
            try:
                with closing(sqlite3.connect(partial)) as db:
                    db.executescript(f"PRAGMA journal_mode = OFF; {SCHEMA}")
                    version = ranker.version if ranker else ""
                    db.execute("INSERT INTO about VALUES (?, ?)", [language, version])
                    pages = _add_pages(db, dumps)
                    with_vectors = _add_vectors(db, ranker, vector_seconds) if ranker else 0
                    db.commit()
                partial.replace(store)
            finally:
                partial.unlink(missing_ok=True)
    except Timeout as error:
        raise SetupError(f"Another import is writing {store}.") from error
    except (OSError, sqlite3.Error) as error:
        raise SetupError(f"Could not write {store}: {error}") from error
    return Imported(pages, with_vectors)


def _refuse_to_overwrite(store: Path) -> None:
    if store.is_dir():
        raise SetupError(f"{store} is a folder. A store is one file, such as {store / 'wiki.db'}.")
    if store.exists() and store.stat().st_size:
        with store.open("rb") as file:
            # SQLite's header holds the application id at byte 68.
            if int.from_bytes(file.read(72)[68:]) != APPLICATION_ID:
                raise SetupError(f"{store} exists and is not a wiki store, so it was left alone.")


def _add_pages(db: sqlite3.Connection, dumps: Sequence[Path]) -> int:
    db.execute("CREATE TEMP TABLE names (key, sound, kind, popularity, page)")
    page = 0
    for page, (article, text) in enumerate(read_articles(dumps), 1):
        titles = [article.title, *article.other_titles]
        # Without a score, redirects are the best sign that a page is asked for.
        popularity = len(titles) if article.popularity_score is None else article.popularity_score
        db.execute(
            "INSERT INTO pages VALUES (?, ?, ?, ?, ?, ?)",
            [page, article.title, article.url, article.revision, popularity, text[:MAX_PAGE_CHARS]],
        )
        kinds = {
            **{title_key(form): _SHORT_FORM for form in short_forms(article.title, text)},
            **{title_key(title): _REDIRECT for title in article.other_titles},
            title_key(article.title): _TITLE,
        }
        db.executemany(
            "INSERT INTO names VALUES (?, ?, ?, ?, ?)",
            [(key, sound(key), kind, popularity, page) for key, kind in kinds.items()],
        )
        db.execute(
            "INSERT INTO search (rowid, title, lead) VALUES (?, ?, ?)",
            [page, _indexed(" ".join(titles)), _indexed(text[:_LEAD_CHARS])],
        )
    if not page:
        raise SetupError(f"There is no article in {', '.join(map(str, dumps))}.")
    db.executescript(f"""
        INSERT OR IGNORE INTO titles SELECT key, page FROM names WHERE kind != {_SHORT_FORM}
            ORDER BY key, kind, popularity DESC, page DESC;
        INSERT INTO sounds SELECT sound, key, page, popularity FROM names WHERE sound != ''
            ORDER BY sound, key, page;
        INSERT INTO search (search) VALUES ('optimize');
        CREATE VIRTUAL TABLE temp.vocabulary USING fts5vocab(main, search, row);
        INSERT INTO terms SELECT term, doc FROM vocabulary;
    """)
    return page


def _indexed(text: str) -> str:
    return " ".join(terms(words(text)))


def _add_vectors(db: sqlite3.Connection, ranker: RankerEngine, seconds: float) -> int:
    deadline = time.monotonic() + seconds
    ranked = [page for (page,) in db.execute("SELECT id FROM pages ORDER BY popularity DESC, id")]
    waiting: list[_Cut] = []
    held = 0
    for done, page in enumerate(tqdm(ranked, desc="vectors", unit="page", disable=None)):
        if not waiting and time.monotonic() >= deadline:
            return done
        (text,) = db.execute("SELECT text FROM pages WHERE id = ?", [page]).fetchone()
        if spans := sentences(text):
            waiting.append(_Cut(page, text, spans))
            held += len(spans)
        if held >= _SENTENCES_AT_ONCE or (waiting and done == len(ranked) - 1):
            _encode(db, ranker, waiting)
            waiting, held = [], 0
    return len(ranked)


def _encode(db: sqlite3.Connection, ranker: RankerEngine, pages: Sequence[_Cut]) -> None:
    texts = [text[start:end] for _, text, spans in pages for start, end in spans]
    vectors = ranker.encode(texts).rows.astype("<f2")
    bounds = pairwise(accumulate((len(each.spans) for each in pages), initial=0))
    for (page, text, spans), (start, end) in zip(pages, bounds, strict=True):
        blobs = [np.array(spans, "<i4").tobytes(), vectors[start:end].tobytes()]
        db.execute("INSERT INTO vectors VALUES (?, ?, ?)", [page, *blobs])
        indexed = postings(text, spans, anchors(spans))
        db.execute("INSERT INTO postings VALUES (?, ?, ?)", [page, *indexed])
