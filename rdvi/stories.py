"""What is kept of a news event, and the table in which comments find it."""

import sqlite3
import threading
from collections.abc import Collection, Iterable
from typing import Literal, Self

from rdvi.entities import leading_names
from rdvi.errors import for_one_event
from rdvi.events import Event, News

_BODY_NAMES = 4
_BODY_CHARS = 5000
_TITLE_CHARS = 4096
_SWEPT_AT_ONCE = 2000


class Story(Event):
    """A news event as the workers share it. Times are seconds of Unix time."""

    schema_version: Literal[1] = 1
    id: str
    title: str
    names: tuple[str, ...] = ()
    """The names that the body uses most."""
    lang: str | None = None
    updated_at: float | None = None
    recorded_at: float = 0

    @classmethod
    @for_one_event()
    def of(cls, news: News, recorded_at: float = 0) -> Self:
        return cls(
            id=news.id,
            title=news.title[:_TITLE_CHARS],
            names=leading_names(news.body[:_BODY_CHARS], _BODY_NAMES) if news.body else (),
            lang=news.lang,
            updated_at=news.updated_at.timestamp() if news.updated_at else None,
            recorded_at=recorded_at,
        )


class StoryTable:
    """The latest version of each story, in a temporary file that goes when the process does."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript("""
            PRAGMA journal_mode = OFF;
            PRAGMA cache_size = -32000;
            CREATE TABLE stories (id BLOB PRIMARY KEY, updated_at, recorded_at, kept_at, story);
        """)

    def add(self, stories: Iterable[tuple[Story, float]]) -> None:
        """Take stories, each with the time from which it counts as kept."""
        rows = [
            (story.id.encode(), story.updated_at, story.recorded_at, at, story.model_dump_json())
            for story, at in stories
        ]
        with self._lock, self._db:
            self._db.executemany(
                """INSERT INTO stories VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE
                SET updated_at = ?2, recorded_at = ?3, kept_at = ?4, story = ?5
                WHERE iif(?2 != updated_at, ?2 > updated_at, ?3 >= recorded_at)""",
                rows,
            )

    def find(self, ids: Collection[str | None]) -> dict[str | None, Story]:
        query = "SELECT story FROM stories WHERE id = ?"
        with self._lock:
            return {
                each: Story.model_validate_json(story)
                for each in ids
                if each is not None
                for (story,) in self._db.execute(query, [each.encode()])
            }

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def forget(self, kept_before: float) -> None:
        """In steps, so that `find` never waits long."""
        ends = "SELECT (SELECT min(rowid) FROM stories), (SELECT max(rowid) FROM stories)"
        with self._lock:
            first, last = self._db.execute(ends).fetchone()
        for start in range(first or 0, (last or 0) + 1, _SWEPT_AT_ONCE):
            with self._lock, self._db:
                self._db.execute(
                    "DELETE FROM stories WHERE rowid >= ? AND rowid < ? AND kept_at < ?",
                    [start, start + _SWEPT_AT_ONCE, kept_before],
                )
