"""Labelling the comments of concurrent callers together."""

import asyncio
from collections import deque
from collections.abc import Sequence

from rdvi.errors import RejectedError
from rdvi.events import Label
from rdvi.pipeline import Job, Labelling

_Entry = tuple[Job, "asyncio.Future[Label | RejectedError]"]

_BATCH_SIZE = 128
# One is at the models while the other is in retrieval.
_BATCHES_IN_FLIGHT = 2


class Batcher:
    """Whatever arrives while a batch runs forms the next, so nothing is held back on purpose."""

    def __init__(self, label: Labelling) -> None:
        self._label = label
        # One queue for each caller. They take turns, so a short list never waits for a long one.
        self._callers: deque[deque[_Entry]] = deque()
        self._running: set[asyncio.Task[None]] = set()

    async def label(self, jobs: Sequence[Job]) -> list[Label | RejectedError]:
        loop = asyncio.get_running_loop()
        entries: deque[_Entry] = deque((job, loop.create_future()) for job in jobs)
        answers = [answer for _, answer in entries]
        self._callers.append(entries)
        self._running = {task for task in self._running if not task.done()}
        while len(self._running) < _BATCHES_IN_FLIGHT:
            self._running.add(asyncio.create_task(self._run()))
        try:
            return await asyncio.gather(*answers)
        finally:
            # After a failure or a cancellation, nobody wants the rest.
            entries.clear()

    async def aclose(self) -> None:
        """Waits for the comments that it has taken."""
        await asyncio.gather(*self._running)

    async def _run(self) -> None:
        while batch := self._take():
            try:
                results = await self._label([job for job, _ in batch])
            except Exception as error:
                for _, answer in batch:
                    if not answer.done():
                        answer.set_exception(error)
                continue
            for (_, answer), result in zip(batch, results, strict=True):
                if not answer.done():
                    answer.set_result(result)

    def _take(self) -> list[_Entry]:
        batch: list[_Entry] = []
        while self._callers and len(batch) < _BATCH_SIZE:
            if entries := self._callers.popleft():
                batch.append(entries.popleft())
                self._callers.append(entries)
        return batch
