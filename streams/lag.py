"""How far the group's commits are behind the end of a topic."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from aiokafka import AIOKafkaConsumer, TopicPartition

from rdvi import meters
from streams.broker import OUTAGES, Admin

Ends = Mapping[TopicPartition, int]

_EVERY_SECONDS = 10


@dataclass(frozen=True)
class Lag:
    admin: Admin
    consumer: AIOKafkaConsumer
    group: str

    async def ends(self, topic: str) -> Ends:
        ends: Ends = await self.consumer.end_offsets(await self.admin.partitions(topic))
        return ends

    async def behind(self, ends: Ends) -> int:
        committed = await self.admin.list_consumer_group_offsets(self.group)
        return sum(
            max(end - (committed[partition].offset if partition in committed else 0), 0)
            for partition, end in ends.items()
        )

    async def measure(self, topics: Sequence[str]) -> None:
        """It asks the broker, since a worker that is paused fetches nothing and would not know."""
        while True:
            for topic in topics:
                with suppress(*OUTAGES):
                    async with asyncio.timeout(_EVERY_SECONDS):
                        meters.LAG.labels(topic).set(await self.behind(await self.ends(topic)))
            await asyncio.sleep(_EVERY_SECONDS)
