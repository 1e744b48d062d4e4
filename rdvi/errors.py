"""The three ways in which work fails, each of which calls for its own response."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum

from pydantic_core import ValidationError


class SetupError(Exception):
    """A model, store, file or setting is unusable, and a person has to fix it."""


class UnavailableError(Exception):
    """A dependency is down or overloaded. The event is not at fault: wait and try again."""


class Reason(StrEnum):
    """Why an event got no label."""

    INVALID_ENCODING = "invalid_encoding"
    INVALID_JSON = "invalid_json"
    INVALID_CSV = "invalid_csv"
    INVALID_EVENT = "invalid_event"
    BLANK_TEXT = "blank_text"
    TOMBSTONE = "tombstone"
    TOO_DEEP = "too_deep"
    TOO_LARGE = "too_large"
    UNSUPPORTED_LANGUAGE = "unsupported_language"
    PROCESSING_FAILED = "processing_failed"


class RejectedError(Exception):
    """This one event cannot be labelled. `detail` gets logged, so it never quotes the event."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(f"{reason}: {detail}")
        self.reason = reason
        self.detail = detail


def blamed_on_event(error: Exception) -> RejectedError:
    """The error's message may quote the event, so only its type and place go on."""
    place = traceback.extract_tb(error.__traceback__)[-1].name
    return RejectedError(Reason.PROCESSING_FAILED, f"it raised {type(error).__name__} in {place}")


@contextmanager
def for_one_event() -> Iterator[None]:
    """Around work on nothing but one event, which would fail again after every restart."""
    try:
        yield
    except RejectedError:
        raise
    except Exception as error:
        raise blamed_on_event(error) from None


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around an import that only works with one of the package's extras installed."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SetupError(
            f"This needs {error.name}, from the `{extra}` extra: "
            f'run `pip install ".[{extra}]"` in a clone of RDVI.'
        ) from error


def explain(error: ValidationError) -> str:
    """Which fields are wrong and how, without their values."""
    return "; ".join(
        f"{'.'.join(map(str, problem['loc'])) or 'the record'}: {problem['msg']}"
        for problem in error.errors()[:5]
    )
