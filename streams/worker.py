"""One worker: what it does before it joins the group, and what runs beside the agents."""

import asyncio
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import structlog
from aiokafka.errors import KafkaError

from rdvi.errors import SetupError
from rdvi.pipeline import Pipeline
from streams.agents import Agents
from streams.broker import OUTAGES, Admin, Broker, started
from streams.handlers import Handlers, Intake
from streams.join import Join
from streams.progress import Progress
from streams.topics import (
    DAY_SECONDS,
    Retention,
    Topics,
    create_own_topics,
    reader,
    skip_old_comments,
)

_START = "start-up"
_GROUP = "consumer group"
_PING_SECONDS = 3
# A new story ends the wait at once. Only questions about offsets have to sit it out.
_STORIES_WAIT_MS = 150

log = structlog.get_logger()


@dataclass(frozen=True)
class Worker:
    pipeline: Pipeline
    broker: Broker
    topics: Topics
    retention: Retention
    intake: Intake
    progress: Progress
    start_at_latest: bool = False

    async def run(self) -> None:
        """Until it is cancelled, which is a graceful stop."""
        await self.progress.patiently(_START, self.broker.check)
        await self.progress.patiently(_START, self.pipeline.warm_up)
        async with AsyncExitStack() as clients:
            join, missing = await self.progress.with_kafka(_START, partial(self._connect, clients))
            self.progress.forget(_START)
            handlers = Handlers(self.pipeline, join, self.topics, self.intake, self.progress)
            by_topic = {
                self.topics.news: handlers.news,
                self.topics.comments: handlers.comments,
                self.topics.retry: handlers.retries,
            }
            try:
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(join.follow())
                    await join.catch_up()
                    log.info("stories_loaded")
                    for duty in (
                        join.track_news(),
                        handlers.fetch_ahead(),
                        self._watch_group(join),
                        join.lag.measure(list(by_topic)),
                    ):
                        tasks.create_task(duty)
                    await Agents(
                        self.topics.group,
                        by_topic,
                        self.broker,
                        self.progress,
                        awaits_topic=missing,
                    ).run()
            except ExceptionGroup as failures:
                failure = failures.exceptions[0]
                if isinstance(failure, KafkaError):
                    raise SetupError(f"Kafka: {failure!r}") from failure
                raise failure from None

    async def _connect(self, clients: AsyncExitStack) -> tuple[Join, bool]:
        """Also says whether an input topic has yet to be created by its owner."""
        async with AsyncExitStack() as attempt:
            admin: Admin = await attempt.enter_async_context(started(Admin(**self.broker.options)))
            await create_own_topics(admin, self.topics, self.retention)
            if self.start_at_latest:
                await skip_old_comments(self.broker, admin, self.topics)
            inputs = (self.topics.news, self.topics.comments)
            if missing := [topic for topic in inputs if not await admin.partitions(topic)]:
                log.warning("input_topics_missing", topics=missing)
            stories = reader(self.broker, _STORIES_WAIT_MS)
            consumer: Any = await attempt.enter_async_context(started(stories))
            keep_seconds = self.retention.stories * DAY_SECONDS
            join = Join(admin, consumer, self.topics, self.progress, keep_seconds)
            await join.assign()
            clients.push_async_exit(attempt.pop_all())
        return join, bool(missing)

    async def _watch_group(self, join: Join) -> None:
        """Being outside the group is a stall, unless the broker is away."""
        self.progress.beat(_GROUP)
        while True:
            with self.progress.waiting(_GROUP) as because:
                while not await _answers(join):
                    because("Kafka does not answer")
                    await asyncio.sleep(1)
            if self.progress.joined:
                self.progress.beat(_GROUP)
            await asyncio.sleep(_PING_SECONDS)


async def _answers(join: Join) -> bool:
    with suppress(*OUTAGES):
        await asyncio.wait_for(join.stories_ends(), _PING_SECONDS)
        return True
    return False
