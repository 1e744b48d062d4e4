"""The library's way in: a list of comments to a list of labels."""

import asyncio
import sys
import threading
import weakref
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import structlog

from rdvi.assembly import assemble
from rdvi.batching import Batcher
from rdvi.errors import RejectedError
from rdvi.events import Comment, Event, Label, News, Rejection
from rdvi.lists import ListReader, Results
from rdvi.settings import ModelSettings, TritonSettings, WikiSettings

Place = str | Path
Comments = Iterable[str | Mapping[str, Any] | Comment]
Stories = Iterable[Mapping[str, Any] | News]

# Above this, a float no longer holds every integer.
_EXACT_FLOATS = 2**53


class Labeller:
    """Labels irony. Keep one for many calls, from any thread or event loop.

    Each argument means what the flag of its name means to `rdvi label`.
    """

    def __init__(
        self,
        *,
        wiki: Place | Iterable[Place] = (),
        wiki_contact: str | None = None,
        own_pages: Place | None = None,
        model: Place | Iterable[Place] = (),
        lang: str | Iterable[str] = (),
        device: str = "auto",
        triton: str | None = None,
        triton_tls: bool = False,
        triton_ca: Place | None = None,
    ) -> None:
        if not structlog.is_configured():
            # Left alone, it would write among the program's own output.
            structlog.configure(logger_factory=structlog.WriteLoggerFactory(sys.stderr))
        models = ModelSettings(model=tuple(map(Path, _all(model))), lang=_all(lang), device=device)
        wikis = WikiSettings(wiki=_all(wiki), wiki_contact=wiki_contact, own_pages=_path(own_pages))
        remote = TritonSettings(triton=triton, triton_tls=triton_tls, triton_ca=_path(triton_ca))
        # A loop of its own, since a notebook's is already running and cannot be waited on.
        started: Future[tuple[asyncio.AbstractEventLoop, Batcher, asyncio.Event]] = Future()
        serving = _serve(models, wikis, remote, started)
        thread = threading.Thread(target=asyncio.run, args=[serving], name="rdvi", daemon=True)
        thread.start()
        self._loop, self._batcher, stop = started.result()
        self._thread = thread
        self._stop = weakref.finalize(self, self._loop.call_soon_threadsafe, stop.set)
        self._stop.atexit = False
        self._reader = ListReader()

    def label(self, comments: Comments, news: Stories = ()) -> list[Label | Rejection]:
        """A result for each comment, in order. A comment without an id gets its position.

        Raises:
            ValueError: A story is not valid.
            SetupError: A model or a store is unusable.
            UnavailableError: Triton is down. Try again.
        """
        results = self._start(comments, news)
        try:
            return results.result()
        finally:
            results.cancel()

    async def alabel(self, comments: Comments, news: Stories = ()) -> list[Label | Rejection]:
        """`label`, without blocking the event loop. Concurrent calls are batched together."""
        return await asyncio.wrap_future(self._start(comments, news))

    def close(self) -> None:
        self._stop()
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self, comments: Comments, news: Stories) -> Future[Results]:
        if not self._stop.alive:
            raise RuntimeError("This labeller is closed.")
        for given in (comments, news):
            # Each of these can be iterated, and would give its letters or its keys.
            if isinstance(given, str | Mapping | Event) or hasattr(given, "columns"):
                raise TypeError('Give a list, as in [comment] or frame.to_dict("records").')
        records = [_numbered(position, _tidied(each)) for position, each in enumerate(comments)]
        work = self._label(records, list(map(_tidied, news)))
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def _label(self, comments: list[object], news: list[object]) -> Results:
        try:
            return await self._reader.label(self._batcher.label, comments, news)
        except RejectedError as rejection:
            raise ValueError(rejection.detail) from None


async def _serve(
    models: ModelSettings,
    wikis: WikiSettings,
    triton: TritonSettings,
    started: Future[tuple[asyncio.AbstractEventLoop, Batcher, asyncio.Event]],
) -> None:
    try:
        pipeline = assemble(models.bundles(), models, wikis, triton)
    except Exception as error:
        started.set_exception(error)
        return
    async with pipeline:
        batcher, stop = Batcher(pipeline.label), asyncio.Event()
        started.set_result((asyncio.get_running_loop(), batcher, stop))
        await stop.wait()
        await batcher.aclose()


def _all(given: Place | Iterable[Place]) -> tuple[str, ...]:
    return (str(given),) if isinstance(given, str | Path) else tuple(map(str, given))


def _path(given: Place | None) -> Path | None:
    return None if given is None else Path(given)


def _numbered(position: int, record: object) -> object:
    if isinstance(record, str):
        return {"id": position, "text": record}
    return {"id": position, **record} if isinstance(record, dict) else record


def _tidied(record: object) -> object:
    """In a data frame an empty cell is NaN or NaT, and turns a column of integers into floats."""
    if not isinstance(record, Mapping):
        return record
    tidy = {k: None if isinstance(v, float | datetime) and v != v else v for k, v in record.items()}
    for name in ("id", "news_id"):
        if isinstance(n := tidy.get(name), float) and n.is_integer() and abs(n) < _EXACT_FLOATS:
            tidy[name] = int(n)
    return tidy
