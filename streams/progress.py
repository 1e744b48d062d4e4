"""Whether each part of a worker is getting on, waiting for something, or stuck."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

import structlog

from rdvi.errors import UnavailableError
from streams.broker import OUTAGES

_FIRST_DELAY_SECONDS = 0.2
_MAX_DELAY_SECONDS = 4
_REMINDER_SECONDS = 30
_KAFKA_ATTEMPT_SECONDS = 45

log = structlog.get_logger()


class Progress:
    """A part beats when it finishes something, has nothing to do, or waits through no fault."""

    def __init__(self, stall_seconds: float) -> None:
        self._stall_seconds = stall_seconds
        self._beats: dict[str, float] = {}
        self._waits: dict[object, str] = {}
        self._logged: dict[str, float] = {}
        self.joined = False

    def beat(self, part: str) -> None:
        self._beats[part] = time.monotonic()

    def forget(self, part: str) -> None:
        self._beats.pop(part, None)

    def stalls(self) -> list[str]:
        now = time.monotonic()
        return [
            f"{part}: no progress for {now - beat:.0f} s"
            for part, beat in self._beats.items()
            if now - beat > self._stall_seconds
        ]

    def waits(self) -> list[str]:
        return sorted(set(self._waits.values())) or ([] if self.joined else ["joining the group"])

    @contextmanager
    def waiting(self, part: str) -> Iterator[Callable[[str], None]]:
        """Gives a function to call, again and again, with the reason why a part cannot go on."""
        token = object()

        def because(reason: str) -> None:
            self.beat(part)
            self._waits[token] = f"{part}: {reason}"
            if time.monotonic() >= self._logged.get(part, 0):
                self._logged[part] = time.monotonic() + _REMINDER_SECONDS
                log.warning("paused", part=part, reason=reason)

        try:
            yield because
        finally:
            if self._waits.pop(token, None) and self._logged.pop(part, None):
                log.info("pause_ended", part=part)

    async def patiently[Result](
        self, part: str, attempt: Callable[[], Awaitable[Result]]
    ) -> Result:
        """Outlast an outage of any length."""
        delay = _FIRST_DELAY_SECONDS
        with self.waiting(part) as because:
            while True:
                try:
                    return await attempt()
                except UnavailableError as error:
                    because(str(error))
                await asyncio.sleep(delay * random.uniform(0.5, 1))
                delay = min(2 * delay, _MAX_DELAY_SECONDS)

    async def with_kafka[Result](
        self, part: str, attempt: Callable[[], Awaitable[Result]]
    ) -> Result:
        """aiokafka retries some errors silently and for ever, so each attempt gets a deadline."""

        async def bounded() -> Result:
            try:
                async with asyncio.timeout(_KAFKA_ATTEMPT_SECONDS):
                    return await attempt()
            except OUTAGES as error:
                raise UnavailableError(f"Kafka: {error!r}") from error

        return await self.patiently(part, bounded)
