"""Times as people and spreadsheets spell them. A spelling with two readings is refused."""

import re
from datetime import UTC, datetime
from typing import Any

from dateutil import parser

_YEAR_FIRST = re.compile(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?")
_ISO_OR_UNIX = re.compile(r"\d{4}-\d\d-\d\d(T\S+)?|\d{9,}(\.\d+)?")
_MAX_CHARS = 64
_ADVICE = "write it as ISO 8601, such as 2024-01-31T08:00:00Z"


def respelled(value: Any) -> Any:
    """Leave ISO 8601 and Unix time to pydantic, and read any other spelling."""
    if not isinstance(value, str) or _ISO_OR_UNIX.fullmatch(value):
        return value
    text, year_first = _YEAR_FIRST.subn(r"\1-\2-\3 ", value.strip(), count=1)
    if len(text) > _MAX_CHARS or not re.search(r"\d{4}", text):
        raise ValueError(f"this is not a date with a four-digit year: {_ADVICE}")
    # People mean UTC+8 as eight hours ahead. dateutil reads it as POSIX does, eight behind.
    text = re.sub(r"(?:UTC|GMT) ?(?=[-+]\d)", "", text)
    year_first = year_first or re.match(r"\d{8}", text) is not None
    try:
        # Each reading has its own defaults, so a date with a part missing has two readings too.
        readings = {
            parser.parse(
                text, default=default, dayfirst=day_first and not year_first, tzinfos=_zone
            )
            for default, day_first in ((datetime(2000, 1, 1), False), (datetime(2004, 3, 2), True))
        }
    except (ValueError, OverflowError):
        raise ValueError(f"this is not a date in a known time zone: {_ADVICE}") from None
    if len(readings) > 1:
        raise ValueError(f"day and month are missing or could be either way round: {_ADVICE}")
    return readings.pop()


def _zone(name: str | None, offset: int | None) -> Any:
    """A name alone will not do: CST is both China's time and Chicago's."""
    if name and offset is None:
        raise ValueError
    return offset


def in_utc(time: datetime) -> datetime:
    try:
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except OverflowError as error:
        raise ValueError("the time is out of range") from error
