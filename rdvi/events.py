"""The events that come in and go out. `schemas/` is generated from these types."""

from base64 import b64decode, b64encode
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    WithJsonSchema,
)

from rdvi.errors import Reason, RejectedError
from rdvi.times import in_utc, respelled

MAX_ID_CHARS = 512
# Of W3C, Zipkin, Jaeger, Datadog and X-Ray. Baggage is left out: it can hold anything about a user.
TRACE_HEADERS = frozenset({
    *("traceparent", "tracestate", "b3", "uber-trace-id", "x-amzn-trace-id"),
    *("x-b3-traceid", "x-b3-spanid", "x-b3-parentspanid", "x-b3-sampled", "x-b3-flags"),
    *("x-datadog-trace-id", "x-datadog-parent-id", "x-datadog-sampling-priority"),
})  # fmt: skip


def _as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


Id = Annotated[
    str,
    Field(min_length=1, max_length=MAX_ID_CHARS),
    BeforeValidator(_as_text),
    WithJsonSchema(
        {"type": ["string", "integer"], "minLength": 1, "maxLength": MAX_ID_CHARS}, "validation"
    ),
]
Time = Annotated[
    datetime,
    BeforeValidator(respelled),
    AfterValidator(in_utc),
    WithJsonSchema({"type": ["string", "number"]}, "validation"),
]


class Event(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        use_attribute_docstrings=True,
        json_schema_serialization_defaults_required=True,
    )


class News(Event):
    """A story that comments refer to."""

    id: Id
    title: str
    body: str | None = None
    """Only a source of further entities."""
    lang: str | None = None
    updated_at: Time | None = None
    """ISO 8601 or Unix time. Of two versions of a story, the later one wins."""


class Comment(Event):
    """A text to label."""

    id: Id
    text: str
    news_id: Id | None = None
    context: str | None = None
    """A headline or parent comment, used instead of the story's title."""
    lang: str | None = None
    created_at: Time | None = None
    """ISO 8601 or Unix time. Without a zone it is UTC."""
    meta: dict[str, Any] | None = None
    """Passed through to the label."""


class RecordSource(Event):
    topic: str
    partition: int
    offset: int


class LineSource(Event):
    file: str
    line: int


Source = RecordSource | LineSource


class Evidence(Event):
    """A passage that the model read, verbatim from its page."""

    title: str
    url: str
    revision: int | None
    score: float
    text: str


class Degradation(StrEnum):
    """What the model had to do without."""

    NO_NEWS = "no_news"
    WIKI_UNAVAILABLE = "wiki_unavailable"
    TRUNCATED = "truncated"


class Label(Event):
    """The verdict on one comment."""

    schema_version: Literal[1] = 1
    comment_id: str
    news_id: str | None
    ironic: bool
    """Whether `probability` reaches `threshold`."""
    probability: float = Field(ge=0, le=1)
    threshold: float
    lang: str
    model: str
    """The bundle that made the label."""
    entities: list[str]
    """Titles of the pages that names were linked to."""
    evidence: list[Evidence]
    degraded: list[Degradation]
    created_at: datetime | None
    """The comment's, else its record's timestamp."""
    labeled_at: datetime
    source: Source | None
    """The same source twice is a redelivery. The same id from a later source is an edit."""
    meta: dict[str, Any] | None


class Rejection(Event):
    """Why a comment that was handed over directly got no label."""

    reason: Reason
    detail: str
    """It names the field, and never quotes the comment."""

    @classmethod
    def of(cls, rejection: RejectedError) -> Self:
        return cls(reason=rejection.reason, detail=rejection.detail)


def _from_base64(value: Any) -> Any:
    return b64decode(value, validate=True) if isinstance(value, str) else value


# pydantic's own base64 mode writes the URL-safe alphabet, which `base64 -d` does not read.
Base64 = Annotated[
    bytes,
    BeforeValidator(_from_base64),
    PlainSerializer(lambda value: b64encode(value).decode(), return_type=str, when_used="json"),
    WithJsonSchema({"type": "string", "contentEncoding": "base64"}),
]


class Header(Event):
    key: str
    value: Base64 | None


class Original(Event):
    """A record's bytes, in base64."""

    key: Base64 | None = None
    value: Base64 | None
    headers: list[Header] = []
    timestamp: int | None = None
    """The record's, in milliseconds of Unix time."""


class DeadLetter(Event):
    """An event that got no label, and why."""

    schema_version: Literal[1] = 1
    reason: Reason
    detail: str
    source: Source
    original: Original | None
    """Null if it is too large to fit. `source` then says where to find it."""

    @classmethod
    def of(cls, rejection: RejectedError, source: Source, original: Original | None) -> Self:
        return cls(
            reason=rejection.reason, detail=rejection.detail, source=source, original=original
        )
