"""The delivery guarantee. `Lane._deliver` is all of it.

Faust acknowledges events one by one and works out offsets from that, which can lose events.
Here a batch is one fetch, and carries the positions at which that fetch ended.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Protocol

import structlog
from aiokafka import ConsumerRecord, TopicPartition

from streams.progress import Progress
from streams.publisher import Publisher
from streams.records import Outgoing

Positions = Mapping[TopicPartition, int]
Handler = Callable[[Sequence[ConsumerRecord]], Awaitable[list[Outgoing]]]

BATCH_RECORDS = 128
# One is at the models while the other is in retrieval or being published. More would be smaller,
# and each costs a round of calls, only to wait for the same detector.
BATCHES_IN_FLIGHT = 2
# A smaller batch shows that there is no backlog. The next would hold a record or two, and those
# behind it would wait for a further round.
_BACKLOG_RECORDS = 32
# For each topic. It is the most that a crash repeats.
RECORDS_IN_FLIGHT = BATCHES_IN_FLIGHT * BATCH_RECORDS
# A commit is a round trip and a write at the broker, so small batches share one.
_COMMIT_RECORDS = 32
_COMMIT_SECONDS = 0.5
# Well under the rebalance timeout and a pod's usual grace period, 30 s each.
DRAIN_SECONDS = 10

log = structlog.get_logger()


class Member(Protocol):
    """This worker's place in the consumer group."""

    async def fetch(self, topic: str) -> tuple[list[ConsumerRecord], Positions]: ...

    async def commit_positions(self, positions: Positions) -> bool:
        """False if the group has moved on without us."""


@dataclass
class Batch:
    lane: Lane
    records: list[ConsumerRecord]
    positions: Positions
    results: list[Outgoing] | None = None


class Lane:
    """One topic's partitions, for as long as this worker has them."""

    def __init__(
        self, topic: str, member: Member, publisher: Publisher, progress: Progress
    ) -> None:
        self._topic = topic
        self._member = member
        self._publisher = publisher
        self._progress = progress
        self._unsettled: deque[Batch] = deque()
        # Batches whose results the broker has, and whose offsets it does not have yet.
        self._uncommitted: list[Batch] = []
        self._commit_due = 0.0
        self._settling = asyncio.Lock()
        self._settled = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._closed = False

    async def _deliver(self, batch: Batch, handle: Handler) -> None:
        # 1. Every record becomes a label, a story, a retry or a dead letter. An outage waits here.
        batch.results = await handle(batch.records)
        # 2. A stop or a rebalance waits for this block, and so repeats nothing.
        async with self._settling:
            # 3. Batches settle in the order of their fetches, so no commit passes unfinished work.
            # All that are ready go together, or small ones would queue for the broker.
            ready = list(takewhile(lambda each: each.results is not None, self._unsettled))
            if self._closed or not ready:
                return
            # 4. The broker acknowledges every result.
            unsent = [result for each in ready for result in each.results or ()]
            await self._progress.with_kafka(self._topic, lambda: self._publisher.drain(unsent))
            self._uncommitted += [self._unsettled.popleft() for _ in ready]
            # 5. Only then are the offsets committed. A crash before this repeats these batches.
            if _size(self._uncommitted) >= _COMMIT_RECORDS or time.monotonic() >= self._commit_due:
                await self._commit()
        self._progress.beat(self._topic)
        self._settled.set()

    async def _commit(self) -> None:
        if not (batches := self._uncommitted):
            return
        reached = dict(position for each in batches for position in each.positions.items())
        if not await self._progress.with_kafka(
            self._topic, lambda: self._member.commit_positions(reached)
        ):
            log.warning("partitions_lost", topic=self._topic, repeated=_size(batches))
            self._closed = True
        self._uncommitted = []
        self._commit_due = time.monotonic() + _COMMIT_SECONDS

    async def _commit_the_rest(self) -> None:
        async with self._settling:
            await self._commit()

    async def deliver(self, batch: Batch, handle: Handler) -> None:
        await self._until_closed(self._deliver(batch, handle))

    async def feed(self, agent: Callable[[Batch], Awaitable[None]]) -> None:
        await self._until_closed(self._feed(agent))

    async def close(self) -> None:
        """Finish what is being published. The partitions' next owner does the rest again."""
        self._closed = True
        await asyncio.wait([self._started(self._commit_the_rest())], timeout=DRAIN_SECONDS)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._progress.forget(self._topic)

    async def _feed(self, agent: Callable[[Batch], Awaitable[None]]) -> None:
        """Nothing is fetched without room, which bounds memory in an outage."""
        reached: Positions = {}
        self._progress.beat(self._topic)
        while True:
            while not self._has_room():
                self._settled.clear()
                await self._settled.wait()
            records, positions = await self._member.fetch(self._topic)
            # Aborted records and transaction markers move a position and bring no record.
            while not records and positions.items() <= reached.items():
                if not self._unsettled:
                    self._progress.beat(self._topic)
                await self._commit_the_rest()
                records, positions = await self._member.fetch(self._topic)
            moved = dict(positions.items() - reached.items())
            reached = {**reached, **positions}
            self._unsettled.append(batch := Batch(self, records, moved))
            await agent(batch)

    def _has_room(self) -> bool:
        at_work = _size(self._unsettled)
        held = at_work + _size(self._uncommitted)
        most = BATCHES_IN_FLIGHT if at_work >= _BACKLOG_RECORDS else 1
        few_at_work = len(self._unsettled) < most
        return not self._closed and few_at_work and held + BATCH_RECORDS <= RECORDS_IN_FLIGHT

    async def _until_closed(self, work: Coroutine[Any, Any, None]) -> None:
        """Closing the lane cancels the work, but not the agent that waits for it."""
        if self._closed:
            work.close()
            return
        await asyncio.wait([task := self._started(work)])
        if not task.cancelled():
            task.result()

    def _started(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


def _size(batches: Sequence[Batch]) -> int:
    return sum(len(each.records) for each in batches)
