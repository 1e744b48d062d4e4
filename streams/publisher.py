"""Writing records until the broker has acknowledged every one."""

import asyncio
from contextlib import suppress

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError, MessageSizeTooLargeError, RecordListTooLargeError

from rdvi import meters
from rdvi.errors import UnavailableError
from streams.broker import Broker
from streams.records import Outgoing
from streams.topics import MAX_RECORD_BYTES

_TOO_LARGE = (MessageSizeTooLargeError, RecordListTooLargeError)
_CLOSE_SECONDS = 1


class Publisher:
    """Faust's producer is not idempotent, and only logs a send that fails."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._producer: AIOKafkaProducer | None = None

    async def drain(self, unsent: list[Outgoing]) -> None:
        """Take each record off the list when it is acknowledged. After an error, call again."""
        await self._send_together(unsent)
        # The broker refuses whole batches. Alone, a record is refused only for what it is.
        while unsent:
            await self._send_alone(unsent[0])
            del unsent[0]

    async def aclose(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            # `stop` waits for a broker that may be gone. Cut short, it leaves the sender running.
            with suppress(TimeoutError, KafkaError):
                await asyncio.wait_for(producer.stop(), _CLOSE_SECONDS)
            with suppress(KafkaError):
                await producer._sender.close()
            await producer.client.close()

    async def _send_alone(self, record: Outgoing) -> None:
        refusal = await self._send_together([record])
        if isinstance(refusal, _TOO_LARGE) and record.smaller:
            await self._send_alone(record.smaller)
        elif refusal:
            size = len(record.value)
            raise UnavailableError(f"Kafka refuses {size} bytes for {record.topic}: {refusal!r}")

    async def _send_together(self, unsent: list[Outgoing]) -> BaseException | None:
        """Leaves on the list what was refused, and returns one of the errors."""
        if not unsent:
            return None
        acks: list[asyncio.Future[object]] = []
        try:
            with meters.timed("publish"):
                producer = await self._started()
                for record in unsent:
                    acks.append(await _send(producer, record))  # noqa: PERF401
                await asyncio.wait(acks)
        finally:
            errors = [ack.exception() if ack.done() else TimeoutError() for ack in acks]
            sent = list(zip(unsent, errors, strict=False))
            unsent[: len(acks)] = [record for record, error in sent if error]
            for record, error in sent:
                if record.on_ack and not error:
                    record.on_ack()
            if unsent:
                # After a refusal, an idempotent producer's sequence numbers are out of step.
                await self.aclose()
        return next(filter(None, errors), None)

    async def _started(self) -> AIOKafkaProducer:
        if not self._producer:
            self._producer = AIOKafkaProducer(
                **self._broker.options, enable_idempotence=True, max_request_size=MAX_RECORD_BYTES
            )
            await self._producer.start()
        return self._producer


async def _send(producer: AIOKafkaProducer, record: Outgoing) -> asyncio.Future[object]:
    ack: asyncio.Future[object]
    try:
        ack = await producer.send(record.topic, record.value, record.key, headers=[*record.headers])
    except MessageSizeTooLargeError as error:
        ack = asyncio.get_running_loop().create_future()
        ack.set_exception(error)
    return ack
