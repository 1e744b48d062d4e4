"""Faust's consumer, with its fetching and committing handed over to the lanes.

This leans on the insides of faust-streaming and aiokafka, which are pinned exactly.
"""

import asyncio
import re
from collections.abc import Coroutine, Iterable
from itertools import chain
from typing import Any, Protocol

from aiokafka import AIOKafkaConsumer, ConsumerRecord
from aiokafka.errors import CommitFailedError, KafkaConnectionError
from faust.transport.drivers import aiokafka as driver

from streams.broker import Broker
from streams.delivery import BATCH_RECORDS, Positions
from streams.topics import positions, reader

_SESSION_MS = 10_000
_REBALANCE_MS = 30_000
_POLL_MS = 500
_TOP_UP_MS = 10
# A lane polls only when it has room, however long an outage lasts. Stalls are the probe's to find.
_NEVER_MS = 10**12


class Owner(Protocol):
    broker: Broker
    subscription: list[str]
    # Whether one of those topics did not exist at the start.
    awaits_topic: bool

    def open_lanes(self, topics: set[str]) -> None: ...

    async def close_lanes(self) -> None: ...


class _Thread(driver.AIOKafkaConsumerThread):
    """Faust keeps the Kafka client in a thread, so heartbeats go on while the main loop is busy."""

    consumer: LaneConsumer

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        owner = self.consumer.owner
        return reader(
            owner.broker,
            group_id=self.app.conf.id,
            session_timeout_ms=_SESSION_MS,
            heartbeat_interval_ms=1000,
            rebalance_timeout_ms=_REBALANCE_MS,
            max_poll_interval_ms=_NEVER_MS,
            metadata_max_age_ms=3000 if owner.awaits_topic else 20_000,
        )

    async def on_start(self) -> None:
        while True:
            try:
                await super().on_start()
                return
            except KafkaConnectionError:
                await self._ensure_consumer().stop()
                await asyncio.sleep(1)

    async def subscribe(self, topics: Iterable[str]) -> None:
        owner = self.consumer.owner
        # Naming a missing topic would create it, and the input topics are not ours to create.
        pattern = f"({'|'.join(map(re.escape, owner.subscription))})$"
        wanted = {"pattern": pattern} if owner.awaits_topic else {"topics": owner.subscription}
        subscribe = self._ensure_consumer().subscribe
        await self.call_thread(subscribe, listener=self._rebalance_listener, **wanted)


class LaneConsumer(driver.Consumer):
    owner: Owner
    _assigned: set[str] | None = None

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def on_partitions_revoked(self, revoked: Any) -> None:
        self._assigned = None
        await self.owner.close_lanes()
        await super().on_partitions_revoked(revoked)

    async def on_partitions_assigned(self, assigned: Any, generation_id: int = 0) -> None:
        self._assigned = {partition.topic for partition in assigned}
        await super().on_partitions_assigned(assigned, generation_id)

    def resume_flow(self) -> None:
        """Faust has just emptied the agents' queues, which it does after each rebalance."""
        super().resume_flow()
        if self._assigned is not None:
            self.owner.open_lanes(self._assigned)
            self._assigned = None

    async def fetch(self, topic: str) -> tuple[list[ConsumerRecord], Positions]:
        return await self._in_thread(_fetch(self._thread._ensure_consumer(), topic))

    async def commit_positions(self, reached: Positions) -> bool:
        try:
            if reached:  # aiokafka refuses to commit nothing.
                await self._in_thread(self._thread._ensure_consumer().commit(dict(reached)))
        except CommitFailedError:
            return False
        return True

    async def raise_group_errors(self) -> None:
        """aiokafka keeps these for a fetch, which a worker without partitions never makes."""

        async def check(consumer: AIOKafkaConsumer) -> None:
            consumer._coordinator.check_errors()

        if (consumer := self._thread._consumer) and consumer._coordinator:
            await self._in_thread(check(consumer))

    async def _in_thread[Result](self, call: Coroutine[Any, Any, Result]) -> Result:
        # Unlike Faust's `call_thread`, this can be cancelled and does not queue behind a fetch.
        loop = self._thread.thread_loop
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call, loop))

    async def _drain_messages(self, fetcher: Any) -> None:
        """The lanes fetch."""

    async def perform_seek(self) -> None:
        """Nothing is fetched between two assignments, so each starts at its committed offsets."""

    def verify_event_path(self, now: float, tp: Any) -> None:
        """Faust's stall detector only logs, and knows nothing of lanes."""

    def close(self) -> None:
        """The thread closes its client when it stops. Faust would do it from the wrong loop."""


async def _fetch(consumer: AIOKafkaConsumer, topic: str) -> tuple[list[ConsumerRecord], Positions]:
    partitions = [each for each in consumer.assignment() if each.topic == topic]
    if not partitions:  # The subscription has changed, and a rebalance is on its way.
        await asyncio.sleep(_POLL_MS / 1000)
        return [], {}
    records: list[ConsumerRecord] = []

    async def take(timeout_ms: int) -> None:
        if room := BATCH_RECORDS - len(records):
            fetched = await consumer.getmany(*partitions, timeout_ms=timeout_ms, max_records=room)
            records.extend(chain.from_iterable(fetched.values()))

    # aiokafka holds one reply and then stops asking, so behind it more may wait at the broker.
    await take(0)
    await take(_TOP_UP_MS if records else _POLL_MS)
    reached = {each: offset for each, offset in positions(consumer).items() if each.topic == topic}
    return records, reached
