"""Labelling a file of any length: read ahead, label in batches, and answer in order."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import suppress

from rdvi.errors import RejectedError
from rdvi.events import Comment, DeadLetter, Label, News
from rdvi.files import Row
from rdvi.pipeline import Job, Labelling, Pipeline, story_wanted
from rdvi.stories import Story, StoryTable

_BATCH_ROWS = 512
_BATCH_BYTES = 8 * 2**20
# One is at the models while the next is in retrieval.
_BATCHES_AHEAD = 1

Results = list[Label | DeadLetter]


def load_stories(rows: Iterable[Row[News]], table: StoryTable) -> Iterator[DeadLetter]:
    """Fills the table as it is iterated, and yields the rows that it had to leave out."""
    for row in rows:
        try:
            if isinstance(row.event, RejectedError):
                raise row.event
            table.add([(Story.of(row.event), 0)])
        except RejectedError as rejection:
            yield row.dead_letter(rejection)


async def label_rows(
    pipeline: Pipeline, rows: Iterable[Row[Comment]], stories: StoryTable
) -> AsyncGenerator[Results, None]:
    """A row on a pipe is answered without waiting for the next one."""
    ahead = _ReadAhead(rows)
    slots = asyncio.Semaphore(1 + _BATCHES_AHEAD)
    started: asyncio.Queue[asyncio.Task[Results] | None] = asyncio.Queue()

    async def start_batches() -> None:
        try:
            while await slots.acquire() and (batch := await ahead.take()):
                started.put_nowait(asyncio.create_task(label_batch(pipeline.label, batch, stories)))
        finally:
            started.put_nowait(None)

    starter = asyncio.create_task(start_batches())
    try:
        while task := await started.get():
            results = await task
            slots.release()
            yield results
        await starter
    finally:
        unfinished = [
            starter,
            *filter(None, (started.get_nowait() for _ in range(started.qsize()))),
        ]
        for each in unfinished:
            each.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)


async def label_batch(label: Labelling, rows: list[Row[Comment]], table: StoryTable) -> Results:
    good = [(row.event, row.source) for row in rows if isinstance(row.event, Comment)]
    stories = table.find({story_wanted(comment) for comment, _ in good})
    jobs = [Job(comment, stories.get(story_wanted(comment)), source) for comment, source in good]
    labelled = iter(await label(jobs))
    results = (
        row.event if isinstance(row.event, RejectedError) else next(labelled) for row in rows
    )
    return [
        row.dead_letter(result) if isinstance(result, RejectedError) else result
        for row, result in zip(rows, results, strict=True)
    ]


class _ReadAhead:
    """Reads up to one batch in a daemon thread, since a pipe can block for ever."""

    def __init__(self, rows: Iterable[Row[Comment]]) -> None:
        self._loop = asyncio.get_running_loop()
        self._changed = asyncio.Event()
        self._room = threading.Condition()
        self._batch: list[Row[Comment]] = []
        self._bytes = 0
        self._ended = False
        self._error: Exception | None = None
        threading.Thread(target=self._read, args=[rows], daemon=True).start()

    async def take(self) -> list[Row[Comment]]:
        """What has been read so far. It is empty only at the end."""
        while True:
            self._changed.clear()
            with self._room:
                batch, self._batch, self._bytes = self._batch, [], 0
                self._room.notify()
                if not batch and self._error:
                    raise self._error
                if batch or self._ended:
                    return batch
            await self._changed.wait()

    def _read(self, rows: Iterable[Row[Comment]]) -> None:
        try:
            for row in rows:
                with self._room:
                    self._room.wait_for(self._has_room)
                    self._batch.append(row)
                    self._bytes += len(row.raw or b"")
                    if len(self._batch) == 1:
                        self._wake()
        except Exception as error:
            self._error = error
        self._ended = True
        self._wake()

    def _has_room(self) -> bool:
        return len(self._batch) < _BATCH_ROWS and self._bytes < _BATCH_BYTES

    def _wake(self) -> None:
        with suppress(RuntimeError):  # The loop has closed, and nobody wants the rest.
            self._loop.call_soon_threadsafe(self._changed.set)
