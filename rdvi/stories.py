"""What is kept of a news event."""

from datetime import datetime
from typing import Literal, Self

from rdvi.entities import leading_names
from rdvi.events import Event, News

_BODY_NAMES = 4
_BODY_CHARS = 5000
_TITLE_CHARS = 4096


class Story(Event):
    schema_version: Literal[1] = 1
    id: str
    title: str
    names: tuple[str, ...] = ()
    """The names that the body uses most."""
    lang: str | None = None
    version: tuple[float, float] = (0, 0)
    """Of two versions the greater wins: by `updated_at`, then by when the event was recorded."""

    @classmethod
    def of(cls, news: News, recorded_at: datetime | None = None) -> Self:
        recorded = recorded_at.timestamp() if recorded_at else 0
        return cls(
            id=news.id,
            title=news.title[:_TITLE_CHARS],
            names=leading_names(news.body[:_BODY_CHARS], _BODY_NAMES) if news.body else (),
            lang=news.lang,
            version=(news.updated_at.timestamp() if news.updated_at else recorded, recorded),
        )
