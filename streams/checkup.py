"""`rdvi doctor`'s checks of the broker and the topics. They create and commit nothing."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from aiokafka import AIOKafkaConsumer
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from rdvi.checkup import Finding
from rdvi.errors import RejectedError, UnavailableError
from rdvi.parsing import Parser
from streams.broker import OUTAGES, Admin, Broker, started
from streams.lag import Ends, Lag
from streams.progress import Progress
from streams.records import Envelope
from streams.topics import Topics, positions, reader

_SAMPLE = 20
_WAIT_SECONDS = 5


async def check_kafka(
    broker: Broker, topics: Topics, news: Parser[Any], comments: Parser[Any]
) -> AsyncIterator[Finding]:
    try:
        await broker.check()
        async with started(Admin(**broker.options)) as admin, started(reader(broker)) as consumer:
            yield Finding("ok", "broker", f"{broker.servers} answers")
            lag = Lag(admin, consumer, topics.group)
            yield await _input(lag, topics.news, "news", news)
            yield await _input(lag, topics.comments, "comment", comments)
            for topic in (topics.labels, topics.dead_letters, topics.retry, topics.stories):
                yield await _own(admin, topic, may_compact=topic == topics.stories)
    except (UnavailableError, *OUTAGES) as error:
        remedy = "Check --broker, and that this machine reaches the addresses that it advertises."
        yield Finding("failed", "broker", str(error) or repr(error), remedy)


async def _input(lag: Lag, topic: str, kind: str, parser: Parser[Any]) -> Finding:
    if not (ends := await lag.ends(topic)):
        remedy = "Have its owner create it, or see --news-topic and --comments-topic."
        return Finding("failed", "topic", f"{topic} does not exist", remedy)
    sample, problems = await _latest(lag.consumer, ends), []
    for envelope in sample:
        try:
            envelope.parse(parser)
        except RejectedError as rejection:
            problems.append(rejection.detail)
    fact = f"{topic} has {len(ends)} partitions, and a lag of {await _behind(lag, ends)}"
    if not problems:
        return Finding("ok", "topic", fact)
    return Finding(
        "failed" if len(problems) == len(sample) else "warning",
        "topic",
        f"{fact}. Of {len(sample)} recent events, {len(problems)} are rejected ({problems[0]})",
        f"Send UTF-8 JSON, and map other names with --{kind}-field FIELD=PATH.",
    )


async def _behind(lag: Lag, ends: Ends) -> int:
    """A new cluster takes a moment to choose its first group's coordinator."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_WAIT_SECONDS):
            return await Progress(_WAIT_SECONDS).with_kafka("lag", lambda: lag.behind(ends))
    return await lag.behind(ends)


async def _latest(consumer: AIOKafkaConsumer, ends: Ends) -> list[Envelope]:
    consumer.assign(list(ends))
    for partition, start in (await consumer.beginning_offsets(list(ends))).items():
        consumer.seek(partition, max(start, ends[partition] - _SAMPLE))
    found: list[Envelope] = []
    with suppress(TimeoutError):
        async with asyncio.timeout(_WAIT_SECONDS):
            while len(found) < _SAMPLE and any(positions(consumer)[p] < ends[p] for p in ends):
                for records in (await consumer.getmany(timeout_ms=200)).values():
                    found += (Envelope.of(each) for each in records if each.value is not None)
    return found


async def _own(admin: Admin, topic: str, *, may_compact: bool) -> Finding:
    if not await admin.partitions(topic):
        return Finding("ok", "topic", f"{topic} is not there yet, and a worker will create it")
    asked = ConfigResource(ConfigResourceType.TOPIC, topic, {"cleanup.policy": None})
    (reply,) = await admin.describe_configs([asked])
    entries = reply.to_object()["resources"][0]["config_entries"]
    if not may_compact and any("compact" in entry["config_value"] for entry in entries):
        remedy = f"kafka-configs.sh --alter --topic {topic} --add-config cleanup.policy=delete"
        fact = f"{topic} is compacted, so it can drop an edit's label, and refuses keyless records"
        return Finding("failed", "topic", fact, remedy)
    return Finding("ok", "topic", f"{topic} exists")
