"""One comment or a batch, behind a bounded queue."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from aiohttp import hdrs, web

from rdvi import meters
from rdvi.batching import Batcher
from rdvi.errors import Reason, RejectedError
from rdvi.events import Label, Rejection
from rdvi.lists import ListReader
from rdvi.parsing import MAX_EVENT_BYTES, load_bytes
from rdvi.pipeline import Job
from workers.http.contract import MAX_BATCH_BYTES, MAX_COMMENTS, Results
from workers.http.replies import as_json

_READ_SECONDS = 30
_BYTES_PER_COMMENT = 64 * 1024


class Api:
    def __init__(self, batcher: Batcher, reader: ListReader, max_queue: int) -> None:
        self._batcher = batcher
        self._reader = reader
        self._room = self._max_queue = max_queue

    async def one(self, request: web.Request) -> web.Response:
        started = time.monotonic()
        with self._queued(1):
            comment = self._reader.comments.from_bytes(await _body(request, MAX_EVENT_BYTES))
            (result,) = await self._batcher.label([Job(comment)])
        if isinstance(result, RejectedError):
            raise result
        _count([result], started)
        return as_json(result)

    async def many(self, request: web.Request) -> web.Response:
        started = time.monotonic()
        with self._queued(_weight(request)):
            batch = await asyncio.to_thread(load_bytes, await _body(request, MAX_BATCH_BYTES))
        if not isinstance(batch, dict):
            raise RejectedError(Reason.INVALID_EVENT, 'comments: send {"comments": [...]}')
        comments = _listed("comments", batch.get("comments"))
        news = _listed("news", [] if batch.get("news") is None else batch["news"])
        with self._queued(len(comments)):
            results = await self._reader.label(self._batcher.label, comments, news)
        _count(results, started)
        return as_json(Results(results=results))

    @contextmanager
    def _queued(self, comments: int) -> Iterator[None]:
        """An idle server takes any batch, since trying again would never help that one."""
        if comments > self._room < self._max_queue:
            raise web.HTTPTooManyRequests(text=f"{self._max_queue} comments may wait at a time")
        self._room -= comments
        try:
            yield
        finally:
            self._room += comments


def _weight(request: web.Request) -> int:
    """Until it is read, a batch counts by its size, which bounds the memory of many uploads."""
    size = None if hdrs.CONTENT_ENCODING in request.headers else request.content_length
    return 1 + min(size or MAX_BATCH_BYTES, MAX_BATCH_BYTES) // _BYTES_PER_COMMENT


async def _body(request: web.Request, limit: int) -> bytes:
    try:
        async with asyncio.timeout(_READ_SECONDS):
            return await request.clone(client_max_size=limit).read()
    except TimeoutError:
        raise web.HTTPRequestTimeout(text=f"the body took over {_READ_SECONDS} s") from None


def _listed(field: str, events: object) -> list[object]:
    if not isinstance(events, list):
        raise RejectedError(Reason.INVALID_EVENT, f"{field}: a list is required")
    if len(events) > MAX_COMMENTS:
        raise RejectedError(Reason.TOO_LARGE, f"{field}: a batch has at most {MAX_COMMENTS}")
    return events


def _count(results: Sequence[Label | Rejection], started: float) -> None:
    seconds = time.monotonic() - started
    for result in results:
        if isinstance(result, Label):
            meters.count_label(result, seconds)
        else:
            meters.DEAD_LETTERS.labels(result.reason).inc()
