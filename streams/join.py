"""Every worker's own copy of the stories, and how far it is known to be complete."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from functools import partial

import structlog
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from rdvi.errors import UnavailableError
from rdvi.stories import Story, StoryTable
from streams.broker import Admin
from streams.lag import Lag
from streams.progress import Progress
from streams.records import read_own
from streams.topics import Topics, positions

_RECORDS_AT_ONCE = 5000
_POLL_SECONDS = 0.1
_SWEEP_SECONDS = 3600
_USUAL_LAG_SECONDS = 15

log = structlog.get_logger()


class Join:
    """Any worker may get any comment, so each one reads the whole of the stories topic."""

    def __init__(
        self,
        admin: Admin,
        consumer: AIOKafkaConsumer,
        topics: Topics,
        progress: Progress,
        keep_seconds: float,
    ) -> None:
        self.table = StoryTable()
        # Every story that was on the news topic at this Unix time is in the table.
        self.complete_until = 0.0
        self._admin = admin
        self.lag = Lag(admin, consumer, topics.group)
        self._consumer = consumer
        self._topics = topics
        self._progress = progress
        self._keep_seconds = keep_seconds
        self._read: dict[TopicPartition, int] = {}
        self._wanted = asyncio.Event()

    async def assign(self) -> None:
        partitions = await self._admin.partitions(self._topics.stories)
        if not partitions:
            raise UnavailableError(f"the broker does not know {self._topics.stories} yet")
        self._consumer.assign(partitions)

    async def follow(self) -> None:
        next_sweep = time.monotonic() + min(_SWEEP_SECONDS, self._keep_seconds)
        while True:
            fetched = await self._consumer.getmany(timeout_ms=500, max_records=_RECORDS_AT_ONCE)
            for records in fetched.values():
                await asyncio.to_thread(self._add, records)
            self._read = positions(self._consumer)
            if time.monotonic() > next_sweep:
                next_sweep = time.monotonic() + min(_SWEEP_SECONDS, self._keep_seconds)
                await asyncio.to_thread(self.table.forget, time.time() - self._keep_seconds)
            self._progress.beat(self._topics.stories)

    async def stories_ends(self) -> Mapping[TopicPartition, int]:
        ends: Mapping[TopicPartition, int] = await self._consumer.end_offsets(
            list(self._consumer.assignment())
        )
        return ends

    async def catch_up(self) -> None:
        """Until the table has all that the stories topic holds now."""
        ends = await self._progress.with_kafka(self._topics.stories, self.stories_ends)
        while any(self._read.get(partition, 0) < end for partition, end in ends.items()):
            await asyncio.sleep(_POLL_SECONDS)

    async def look_again_soon(self) -> None:
        """For a caller that waits for a story, or for `complete_until` to move."""
        self._wanted.set()
        await asyncio.sleep(_POLL_SECONDS)

    async def track_news(self) -> None:
        """Move `complete_until` while anyone waits for it. A clock alone cannot tell a story that
        does not exist from one that is stuck in a backlog."""
        part = self._topics.stories
        while await self._wanted.wait():
            self._wanted.clear()
            asked_at = time.time()
            ends = await self._progress.with_kafka(part, partial(self.lag.ends, self._topics.news))
            # A news offset is committed only after its story is on the stories topic.
            unread = partial(self.lag.behind, ends)
            with self._progress.waiting(part) as because:
                while behind := await self._progress.with_kafka(part, unread):
                    if time.time() - asked_at > _USUAL_LAG_SECONDS:
                        because(f"comments wait for {behind} unread records of {self._topics.news}")
                    await asyncio.sleep(2 * _POLL_SECONDS)
            await self.catch_up()
            self.complete_until = asked_at
            await asyncio.sleep(2 * _POLL_SECONDS)

    def _add(self, records: Sequence[ConsumerRecord]) -> None:
        oldest = time.time() - self._keep_seconds
        # Kafka deletes by whole segments, so the topic holds stories past their time.
        kept = [record for record in records if record.timestamp / 1000 >= oldest]
        stories = [(read_own(Story, record), record.timestamp / 1000) for record in kept]
        if foreign := sum(story is None for story, _ in stories):
            log.warning("not_stories", topic=self._topics.stories, records=foreign)
        self.table.add((story, kept_at) for story, kept_at in stories if story)
