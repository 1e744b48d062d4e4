"""The page's files: labelled as `rdvi label` would, with each story's count of irony."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping
from contextlib import aclosing, closing
from itertools import islice
from typing import Any, BinaryIO, cast

import orjson
from aiohttp import web

from rdvi.batching import Batcher
from rdvi.errors import SetupError
from rdvi.events import Comment, DeadLetter, Event, Label
from rdvi.file_labelling import label_batch, load_stories
from rdvi.files import EventFile, Row
from rdvi.lists import ListReader
from rdvi.parsing import Input, Parser
from rdvi.pipeline import Job
from rdvi.stories import StoryTable
from workers.http.contract import MAX_UPLOAD_BYTES
from workers.http.replies import problem_of

_AT_ONCE = 2
_ROWS_PER_PART = 256


class Uploads:
    def __init__(self, batcher: Batcher, reader: ListReader) -> None:
        self._batcher = batcher
        self._reader = reader
        self._places = asyncio.Semaphore(_AT_ONCE)

    async def label(self, request: web.Request) -> web.StreamResponse:
        """A line of JSON for each part of the file, then one with `done` or with a `detail`."""
        if self._places.locked():
            raise web.HTTPTooManyRequests(text=f"{_AT_ONCE} files are being labelled already")
        async with self._places:
            try:
                form = await request.clone(client_max_size=MAX_UPLOAD_BYTES).post()
            except ValueError, LookupError:
                raise web.HTTPBadRequest(text="the body is not a form") from None
            if not isinstance(form.get("comments"), web.FileField):
                raise web.HTTPBadRequest(text="comments: a file is required")
            reply = web.StreamResponse(headers={"Content-Type": "application/jsonl"})
            await reply.prepare(request)
            try:
                async with aclosing(self._parts(form)) as parts:
                    async for part in parts:
                        await reply.write(orjson.dumps(part) + b"\n")
                last: dict[str, Any] = {"done": True}
            except ConnectionError:
                return reply
            except Exception as error:
                last = problem_of(error)[1].model_dump()
            await reply.write(orjson.dumps(last) + b"\n")
            return reply

    async def _parts(self, form: Mapping[str, object]) -> AsyncGenerator[object]:
        with closing(StoryTable()) as table:
            letters = load_stories(_rows(form, "news", self._reader.news), table)
            while rejected := await asyncio.to_thread(_some, letters):
                yield {"labels": [], "rejects": _lines(rejected), "stories": []}
            rows = _rows(form, "comments", self._reader.comments)
            while part := await asyncio.to_thread(_some, rows):
                results = await label_batch(self._batcher.label, part, table)
                yield {
                    # As text, since JavaScript would round a large number in `meta`.
                    "labels": _lines(each for each in results if isinstance(each, Label)),
                    "rejects": _lines(each for each in results if isinstance(each, DeadLetter)),
                    "stories": _tally(zip(part, results, strict=True), table),
                }


def _rows(form: Mapping[str, object], field: str, parser: Parser[Input]) -> Iterator[Row[Input]]:
    if isinstance(upload := form.get(field), web.FileField):
        name = upload.filename.encode(errors="replace").decode()
        encoding = str(form.get("encoding") or "utf-8")
        try:
            yield from EventFile(cast("BinaryIO", upload.file), name, parser, encoding)
        except SetupError as error:
            raise web.HTTPBadRequest(text=str(error)) from None


def _some(items: Iterator[Any]) -> list[Any]:
    return list(islice(items, _ROWS_PER_PART))


def _lines(events: Iterable[Event]) -> list[str]:
    return [event.model_dump_json() for event in events]


def _tally(results: Iterable[tuple[Row[Comment], object]], table: StoryTable) -> list[object]:
    labelled = [
        (row.event, label.ironic)
        for row, label in results
        if isinstance(label, Label) and isinstance(row.event, Comment)
    ]
    stories = table.find({comment.news_id for comment, _ in labelled})
    counts: Counter[tuple[str | None, str]] = Counter()
    ironic = counts.copy()
    for comment, is_ironic in labelled:
        # A reply's context is its parent, so an id comes first.
        story = stories.get(comment.news_id)
        key = comment.news_id, story.title if story else Job(comment).context
        counts[key] += 1
        ironic[key] += is_ironic
    return [
        {"id": story, "title": title, "comments": count, "ironic": ironic[story, title]}
        for (story, title), count in counts.items()
    ]
