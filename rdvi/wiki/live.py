"""A live MediaWiki as a source of pages. One task asks it, and labelling waits only so long."""

import asyncio
import sqlite3
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

import structlog

from rdvi import meters
from rdvi.errors import UnavailableError
from rdvi.wiki.api import MAX_TITLES, Api, OversizedError, WikiError
from rdvi.wiki.cache import AnswerCache
from rdvi.wiki.pages import Found, Page

Kind = Literal["name", "search"]

_FOUND_SECONDS = 7 * 86400
_MISSING_SECONDS = 86400
_MAX_WANTED = 5000
_REST_AFTER_FAILURE_SECONDS = 5
_MAX_RETRY_AFTER_SECONDS = 3600
# Once the first allowance is spent, labelling waits for at most this share of its time.
_WAITING_SHARE = 0.1
_FAILURES = (WikiError, sqlite3.Error, ValueError, LookupError, TypeError, AttributeError)

log = structlog.get_logger()


@dataclass(frozen=True)
class LiveOptions:
    cache: Path
    wait_seconds: float
    contact: str | None = None
    # Off, only names leave the machine.
    search: bool = False
    requests_per_minute: float | None = None
    replicas: int = 1


class LiveWiki:
    def __init__(self, url: str, options: LiveOptions) -> None:
        self._options = options
        self._api = Api(
            url,
            contact=options.contact,
            requests_per_minute=options.requests_per_minute,
            replicas=options.replicas,
        )
        self._cache = AnswerCache(options.cache, str(self._api.url))
        # One future for each question, however many batches ask it.
        self._wanted: dict[tuple[Kind, str, str], asyncio.Future[None]] = {}
        self._asking: asyncio.Task[None] | None = None
        self._failing = False
        self._resting_until = 0.0
        self._allowance, self._counted_at = options.wait_seconds, time.monotonic()

    async def lookup(self, language: str, names: Collection[str]) -> Found:
        return await self._find("name", language, names)

    async def guess(self, language: str, names: Collection[str]) -> Found:
        """A wiki's own redirects are all that a live one offers."""
        return dict.fromkeys(names, ())

    async def search(self, language: str, texts: Collection[str]) -> Found:
        if not self._options.search:
            return dict.fromkeys(texts, ())
        return await self._find("search", language, texts)

    async def language(self) -> str:
        """Asked now, and not from the cache."""
        try:
            return await self._api.language()
        except _FAILURES as error:
            raise UnavailableError(f"{self._api.host}: {_problem(error)}") from error

    async def aclose(self) -> None:
        if self._asking:
            self._asking.cancel()
            await asyncio.wait([self._asking])
        await self._api.aclose()
        self._cache.close()

    async def _find(self, kind: Kind, language: str, queries: Collection[str]) -> Found:
        found = await asyncio.to_thread(self._cached, kind, language, queries)
        missing = [query for query in queries if query not in found]
        meters.LOOKUPS["live_wiki"].inc(len(queries))
        meters.MISSES["live_wiki"].inc(len(missing))
        if not missing or time.monotonic() < self._resting_until:
            return found
        keys = [(kind, language, query) for query in missing]
        for key in keys:
            if key not in self._wanted and len(self._wanted) < _MAX_WANTED:
                self._wanted[key] = asyncio.get_running_loop().create_future()
        if not self._asking or self._asking.done():
            self._asking = asyncio.create_task(self._ask_for_wanted())
        answers = [self._wanted[key] for key in keys if key in self._wanted]
        # A wiki that has failed must answer once in the background before anyone waits for it.
        if self._failing or not answers:
            return found
        await self._wait(answers)
        return found | await asyncio.to_thread(self._cached, kind, language, missing)

    async def _wait(self, answers: list[asyncio.Future[None]]) -> None:
        start = time.monotonic()
        earned = (start - self._counted_at) * _WAITING_SHARE
        self._allowance = min(self._allowance + earned, self._options.wait_seconds)
        self._counted_at = start
        if self._allowance > 0:
            await asyncio.wait(answers, timeout=min(self._allowance, _FOUND_SECONDS))
            self._allowance -= time.monotonic() - start

    def _cached(self, kind: Kind, language: str, queries: Collection[str]) -> Found:
        found: Found = {}
        # A cache that cannot be read is a failed lookup, and no fault of a comment.
        with suppress(sqlite3.Error):
            if self._cache.get("language") not in (None, language):
                return dict.fromkeys(queries, ())
            for query in queries:
                if (titles := self._cache.get(kind, query)) is not None:
                    pages = [self._cache.get("page", title) for title in titles]
                    if None not in pages:
                        found[query] = tuple(Page(**page) for page in pages if page)
        return found

    async def _ask_for_wanted(self) -> None:
        try:
            while self._wanted:
                await self._ask_next()
                self._failing = False
        except _FAILURES as error:
            problem = _problem(error)
            asked_rest = min(getattr(error, "retry_after", 0), _MAX_RETRY_AFTER_SECONDS)
            rest = max(asked_rest, _REST_AFTER_FAILURE_SECONDS)
            self._failing, self._resting_until = True, time.monotonic() + rest
            log.warning("wiki_unavailable", host=self._api.host, problem=problem, retry_in_s=rest)
        finally:
            while self._wanted:
                self._wanted.popitem()[1].set_result(None)

    async def _ask_next(self) -> None:
        kind, language, first = next(iter(self._wanted))
        if (own_language := self._cache.get("language")) is None:
            own_language = await self._api.language()
            await self._keep("language", answer=own_language)
        titles: dict[str, list[str]]
        if language != own_language:
            self._wanted.pop((kind, language, first)).set_result(None)
            return
        if kind == "search":
            titles = {first: await self._api.search(first)}
        else:
            names = (key[2] for key in self._wanted if key[:2] == (kind, language))
            titles = await self._api.articles(list(islice(names, MAX_TITLES)))
        # Misses first, since they need no further request.
        for query in sorted(titles, key=lambda query: len(titles[query])):
            with suppress(OversizedError):
                for title in titles[query]:
                    if self._cache.get("page", title) is None:
                        page = await self._api.page(title, language)
                        await self._keep("page", title, answer=_fields(page))
                await self._keep(kind, query, answer=titles[query])
            self._wanted.pop((kind, language, query)).set_result(None)

    async def _keep(self, *question: str, answer: object) -> None:
        seconds = _FOUND_SECONDS if answer else _MISSING_SECONDS
        await asyncio.to_thread(self._cache.put, *question, answer=answer, seconds=seconds)


def _problem(error: Exception) -> str:
    known = isinstance(error, WikiError | sqlite3.Error)
    return str(error) if known else "its reply is not one of MediaWiki's api.php"


def _fields(page: Page | None) -> dict[str, object]:
    return asdict(page) if page else {}
