"""Feeding dead letters to the workers again, through the retry topic."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Collection
from contextlib import aclosing
from dataclasses import dataclass, field
from datetime import datetime

import structlog
from aiokafka import ConsumerRecord

from rdvi.errors import Reason, SetupError, UnavailableError
from rdvi.events import DeadLetter, RecordSource
from streams.broker import OUTAGES, Admin, Broker, started
from streams.publisher import Publisher
from streams.records import Envelope, Outgoing, read_own
from streams.topics import Topics, positions, reader

_SILENT_POLLS = 60
_ATTEMPT_SECONDS = 60

log = structlog.get_logger()


@dataclass
class Tally:
    replayed: Counter[str] = field(default_factory=Counter)
    # Letters without their original, from other input topics, or that are no dead letters.
    skipped: Counter[str] = field(default_factory=Counter)


async def replay(
    broker: Broker,
    topics: Topics,
    *,
    reasons: Collection[Reason],
    since: datetime | None,
    dry_run: bool,
) -> Tally:
    """Each event is replayed once, however many letters it has. No reasons means all of them."""
    await broker.check()
    tally = Tally()
    seen: set[tuple[str, int, int]] = set()

    def retry_of(record: ConsumerRecord) -> Outgoing | None:
        letter = read_own(DeadLetter, record)
        if not letter or not isinstance(source := letter.source, RecordSource):
            tally.skipped["not_a_dead_letter"] += 1
            return None
        place = (source.topic, source.partition, source.offset)
        too_old = since and record.timestamp / 1000 < since.timestamp()
        if too_old or place in seen or (reasons and letter.reason not in reasons):
            return None
        seen.add(place)
        if source.topic not in (topics.news, topics.comments):
            tally.skipped["from_another_topic"] += 1
        elif not letter.original:
            log.warning("original_not_kept", **source.model_dump())
            tally.skipped["original_not_kept"] += 1
        else:
            tally.replayed[letter.reason] += 1
            envelope = Envelope(source=source, original=letter.original)
            return Outgoing(topics.retry, None, envelope.model_dump_json().encode())
        return None

    try:
        async with aclosing(Publisher(broker)) as publisher:
            async for records in _dead_letters(broker, topics):
                retries = list(filter(None, map(retry_of, records)))
                if not dry_run:
                    await asyncio.wait_for(publisher.drain(retries), _ATTEMPT_SECONDS)
    except OUTAGES as error:
        raise UnavailableError(f"Kafka: {error!r}") from error
    return tally


async def _dead_letters(broker: Broker, topics: Topics) -> AsyncIterator[list[ConsumerRecord]]:
    """Up to where the topic ends now, since a replay can add to it."""
    async with started(Admin(**broker.options)) as admin, started(reader(broker)) as consumer:
        for topic in (topics.retry, topics.dead_letters):
            if not (partitions := await admin.partitions(topic)):
                raise SetupError(f"There is no topic {topic}. Use the workers' group and topics.")
        consumer.assign(partitions)
        ends = await consumer.end_offsets(partitions)
        silent = 0
        while any(positions(consumer).get(partition, 0) < end for partition, end in ends.items()):
            fetched = await consumer.getmany(timeout_ms=500, max_records=500)
            silent = 0 if fetched else silent + 1
            if silent > _SILENT_POLLS:
                raise UnavailableError(f"Kafka has stopped sending {topics.dead_letters}")
            for partition, records in fetched.items():
                yield [record for record in records if record.offset < ends[partition]]
