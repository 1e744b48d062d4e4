"""The Faust app: an agent for each input topic, fed by that topic's lane."""

import asyncio
from collections.abc import Awaitable, Mapping
from typing import Any, cast

import faust
import structlog
from faust.app import BootStrategy
from faust.transport.drivers.aiokafka import Transport

from streams.broker import Broker
from streams.consumer import LaneConsumer
from streams.delivery import BATCHES_IN_FLIGHT, Batch, Handler, Lane
from streams.progress import Progress
from streams.publisher import Publisher

_LEAVE_SECONDS = 5

log = structlog.get_logger()


class _ConsumerOnly(BootStrategy):
    enable_kafka_producer = False
    # It listens on every address, and its health check cannot fail.
    enable_web = False


class _Transport(Transport):
    Consumer = LaneConsumer


class _App(faust.App):
    BootStrategy = _ConsumerOnly

    def _new_transport(self) -> Transport:
        return _Transport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        """There are no tables, and the disk may be read-only."""


class Agents:
    """It runs without `faust.Worker`, which would open a debugger on SIGUSR2."""

    def __init__(
        self,
        group: str,
        handlers: Mapping[str, Handler],
        broker: Broker,
        progress: Progress,
        *,
        awaits_topic: bool,
    ) -> None:
        self.broker = broker
        self.subscription = list(handlers)
        self.awaits_topic = awaits_topic
        self._progress = progress
        self._app = _App(
            group,
            loop=asyncio.get_running_loop(),
            web_enabled=False,
            topic_disable_leader=True,
            topic_allow_declare=False,
            stream_recovery_delay=0,
        )
        self._consumer = cast(LaneConsumer, self._app.consumer)
        self._consumer.owner = self
        self._channels = {topic: self._agent(topic, handle) for topic, handle in handlers.items()}
        self._publishers = {topic: Publisher(broker) for topic in handlers}
        self._lanes: list[Lane] = []
        self._background: set[asyncio.Future[None]] = set()
        self._failure: BaseException | None = None
        self._stopping = False

    def _agent(self, topic: str, handle: Handler) -> Any:
        async def agent(batches: faust.StreamT[Batch]) -> None:
            async for batch in batches:
                await self._watched(batch.lane.deliver(batch, handle))

        channel = self._app.channel()
        self._app.agent(channel, name=topic, concurrency=BATCHES_IN_FLIGHT)(agent)
        return channel

    async def run(self) -> None:
        """Until it is cancelled or something fails. Faust would restart an agent and read on."""
        self._spawn(self._app.start())
        try:
            while not (failure := self._failure or self._app.crash_reason):
                await asyncio.sleep(0.2)
                await self._consumer.raise_group_errors()
            raise failure
        finally:
            await self._stop()

    def open_lanes(self, topics: set[str]) -> None:
        if self._stopping:
            return
        for topic in topics:
            lane = Lane(topic, self._consumer, self._publishers[topic], self._progress)
            self._lanes.append(lane)
            self._spawn(lane.feed(self._channels[topic].put))
        self._progress.joined = True
        log.info("group_joined", partitions=len(self._consumer.assignment()))

    async def close_lanes(self) -> None:
        self._progress.joined = False
        await asyncio.gather(*(lane.close() for lane in self._lanes))
        self._lanes.clear()

    async def _stop(self) -> None:
        self._stopping = True
        await self.close_lanes()
        closing = [self._app.stop(), *(each.aclose() for each in self._publishers.values())]
        # Leaving the group spares the others a session timeout, but the broker may be gone.
        await asyncio.wait(map(asyncio.ensure_future, closing), timeout=_LEAVE_SECONDS)

    def _spawn(self, work: Awaitable[None]) -> None:
        task = asyncio.ensure_future(self._watched(work))
        self._background.add(task)
        task.add_done_callback(self._background.discard)

    async def _watched(self, work: Awaitable[None]) -> None:
        try:
            await work
        except Exception as error:
            self._failure = self._failure or error
