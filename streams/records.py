"""What a worker reads and writes: the record of an event, and the records made from it."""

import time
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, Self

import orjson
from aiokafka import ConsumerRecord
from pydantic import ValidationError

from rdvi import meters
from rdvi.errors import Reason, RejectedError, SetupError
from rdvi.events import TRACE_HEADERS, DeadLetter, Event, Header, Label, Original, RecordSource
from rdvi.parsing import MAX_EVENT_BYTES, Input, Parser, check_size
from rdvi.stories import Story
from streams.topics import Topics

# If a topic refuses less than this, the topic is at fault and not the event.
_ORDINARY_BYTES = 32 * 1024
# What a header adds to a dead letter beside its own bytes.
_HEADER_BYTES = 24
_MAX_TRACE_BYTES = 1024


class Outgoing(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes
    # What to write in its place if the topic refuses it for its size.
    smaller: Outgoing | None = None
    headers: Sequence[tuple[str, bytes | None]] = ()
    on_ack: Callable[[], None] | None = None


class Envelope(Event):
    """An input record with its origin. The retry topic holds these."""

    schema_version: Literal[1] = 1
    source: RecordSource
    original: Original
    deadline: float | None = None
    """Unix time until which a comment waits for its story."""
    due: float = 0
    """Unix time until which it may hold up the retries behind it."""

    @classmethod
    def of(cls, record: ConsumerRecord) -> Self:
        original = Original(
            key=record.key,
            value=record.value,
            headers=[Header(key=key, value=value) for key, value in record.headers],
            timestamp=record.timestamp if (record.timestamp or 0) > 0 else None,
        )
        source = RecordSource(topic=record.topic, partition=record.partition, offset=record.offset)
        return cls(source=source, original=original)

    @property
    def size(self) -> int:
        original = self.original
        headers = (
            _HEADER_BYTES + len(each.key) + len(each.value or b"") for each in original.headers
        )
        return len(original.key or b"") + len(original.value or b"") + sum(headers)

    @property
    def trace(self) -> list[tuple[str, bytes | None]]:
        """One of each name, and none that could keep a result from fitting its topic."""
        found = {
            each.key.lower(): (each.key, each.value)
            for each in self.original.headers
            if each.key.lower() in TRACE_HEADERS and len(each.value or b"") <= _MAX_TRACE_BYTES
        }
        return list(found.values())

    def parse(self, parser: Parser[Input]) -> Input:
        check_size(self.size)
        return parser.from_bytes(self.original.value)


def read_own[Stored: Event](kind: type[Stored], record: ConsumerRecord) -> Stored | None:
    """None for a record that we did not write. One from a later release is not ours to drop."""
    try:
        return kind.model_validate_json(record.value or b"")
    except ValidationError as error:
        if any(problem["loc"] == ("schema_version",) for problem in error.errors()):
            raise SetupError(
                f"Offset {record.offset} of {record.topic} has a later format: upgrade RDVI."
            ) from None
        return None


class Outbox:
    """Makes the record for each way in which an event can end."""

    def __init__(self, topics: Topics) -> None:
        self._topics = topics

    def label(self, envelope: Envelope, label: Label) -> Outgoing:
        def count() -> None:
            came = envelope.original.timestamp
            meters.count_label(label, came and time.time() - came / 1000)

        record = self._or_too_large(envelope, self._topics.labels, label.comment_id.encode(), label)
        return record._replace(headers=envelope.trace, on_ack=count)

    def story(self, envelope: Envelope, story: Story) -> Outgoing:
        # Compaction keeps a key's last record, and versions do not come in order.
        key = orjson.dumps([story.id, story.updated_at, story.recorded_at])
        return self._or_too_large(envelope, self._topics.stories, key, story)

    def retry(self, envelope: Envelope) -> Outgoing:
        return self._or_too_large(envelope, self._topics.retry, None, envelope)

    def dead_letter(self, envelope: Envelope, rejection: RejectedError) -> Outgoing:
        def letter(original: Original | None, smaller: Outgoing | None) -> Outgoing:
            value = DeadLetter.of(rejection, envelope.source, original).model_dump_json().encode()
            count = meters.DEAD_LETTERS.labels(rejection.reason).inc
            return Outgoing(self._topics.dead_letters, None, value, smaller, envelope.trace, count)

        by_reference = letter(None, None)
        if envelope.size > 2 * MAX_EVENT_BYTES:
            return by_reference
        return letter(envelope.original, by_reference)

    def _or_too_large(
        self, envelope: Envelope, topic: str, key: bytes | None, event: Event
    ) -> Outgoing:
        value = event.model_dump_json().encode()
        if len(value) <= _ORDINARY_BYTES:
            return Outgoing(topic, key, value)
        rejection = RejectedError(Reason.TOO_LARGE, f"{len(value)} bytes are too many for {topic}")
        return Outgoing(topic, key, value, self.dead_letter(envelope, rejection))
