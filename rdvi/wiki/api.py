"""MediaWiki's Action API: the four questions that we ask, and the shapes of its answers."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from importlib.metadata import version
from typing import Any

import aiohttp
import orjson
from aiolimiter import AsyncLimiter
from yarl import URL

from rdvi.errors import SetupError
from rdvi.language import primary
from rdvi.wiki.pages import MAX_PAGE_CHARS, SEARCH_HITS, Page
from rdvi.words import words

MAX_TITLES = 50
MAX_REPLY_BYTES = 8 * 2**20

# Wikimedia allows about 200 a minute to one operator, however many processes they run.
_WIKIMEDIA_REQUESTS_PER_MINUTE = 180
_WIKIMEDIA = re.compile(
    r"(^|\.)(wik(ipedia|imedia|tionary|inews|iquote|ivoyage|ibooks|isource))\.org$"
)
_REQUEST_SECONDS = 5
_MAX_SEARCH_CHARS = 300
# `|` would split a title, `#` would cut it, and the others make it invalid.
_NOT_IN_TITLES = re.compile(r"[|#<>\[\]{}\x00-\x1f\x7f]")


class WikiError(Exception):
    """The wiki gave no usable answer. That says nothing about whether a page exists."""

    def __init__(self, problem: str, retry_after: float = 0) -> None:
        super().__init__(problem)
        self.retry_after = retry_after


class Api:
    """Its one caller asks one question at a time, as Wikimedia wants of anonymous clients."""

    def __init__(
        self, url: str, *, contact: str | None, requests_per_minute: float | None, replicas: int
    ) -> None:
        try:
            address = URL(url)
        except ValueError:
            address = URL()
        if not address.host:
            raise SetupError("A wiki's URL needs a host, as in https://zh.wikipedia.org.")
        self.host = address.host
        wikimedia = _WIKIMEDIA.search(self.host) is not None
        if wikimedia and not (contact or "").strip():
            raise SetupError(
                f"{self.host} wants to know who is asking. "
                "Give your email address or website with --wiki-contact."
            )
        if not address.path.endswith(".php"):
            address = address.with_path("/w/api.php") if wikimedia else address / "api.php"
        self.url = address
        rate = requests_per_minute or (_WIKIMEDIA_REQUESTS_PER_MINUTE if wikimedia else None)
        self._limiter = AsyncLimiter(1, 60 * replicas / rate) if rate else None
        operator = f" ({' '.join(contact.split())})" if contact else ""
        self._agent = f"RDVI/{version('rdvi')}{operator} aiohttp/{aiohttp.__version__}"
        self._session: aiohttp.ClientSession | None = None

    async def language(self) -> str:
        reply = await self._query(meta="siteinfo")
        return primary(reply["general"]["lang"]) or ""

    async def articles(self, names: Sequence[str]) -> dict[str, list[str]]:
        """The title of the article that each name leads to, if any."""
        found: dict[str, list[str]] = {name: [] for name in names}
        if not (
            valid := [name for name in names if name.strip() and not _NOT_IN_TITLES.search(name)]
        ):
            return found
        reply = await self._query(
            titles="|".join(valid),
            prop="pageprops",
            ppprop="disambiguation",
            redirects="1",
            converttitles="1",
        )
        articles = {page["title"] for page in reply.get("pages", ()) if _is_article(page)}
        steps = [
            step
            for kind in ("normalized", "converted", "redirects")
            for step in reply.get(kind, ())
        ]
        leads_to = {step["from"]: step["to"] for step in steps}
        for name in valid:
            title = name
            for _ in steps:  # Redirects can form a loop.
                title = leads_to.get(title, title)
            if title in articles:
                found[name] = [title]
        return found

    async def search(self, text: str) -> list[str]:
        # Lower-case words of letters and digits hold none of the search engine's syntax.
        query = " OR ".join(dict.fromkeys(words(text)))
        if len(query) > _MAX_SEARCH_CHARS:
            query = query[:_MAX_SEARCH_CHARS].rpartition(" OR ")[0]
        if not query:
            return []
        reply = await self._query(
            list="search", srsearch=query, srwhat="text", srlimit=str(SEARCH_HITS), srprop=""
        )
        return [hit["title"] for hit in reply["search"]]

    async def page(self, title: str, language: str) -> Page | None:
        """TextExtracts gives only one whole article in a reply."""
        reply = await self._query(
            titles=title,
            prop="extracts|info|pageprops",
            explaintext="1",
            exsectionformat="plain",
            inprop="url",
            ppprop="disambiguation",
            **({"variant": "zh-cn"} if language == "zh" else {}),
        )
        (page,) = reply["pages"]
        if not _is_article(page):
            return None
        if "extract" not in page:
            raise WikiError("it sends no text: the TextExtracts extension is needed")
        text = page["extract"][:MAX_PAGE_CHARS]
        return Page(page["title"], page["fullurl"], page["lastrevid"], text)

    async def aclose(self) -> None:
        if self._session:
            await self._session.close()

    async def _query(self, **parameters: str) -> Any:
        if self._limiter:
            await self._limiter.acquire()
        self._session = self._session or aiohttp.ClientSession(
            headers={"User-Agent": self._agent, "Promise-Non-Write-API-Action": "true"},
            timeout=aiohttp.ClientTimeout(_REQUEST_SECONDS),
            trust_env=True,
        )
        form = {"action": "query", "format": "json", "formatversion": "2", "maxlag": "5"}
        try:
            # Fifty Chinese titles do not fit in a URL. A redirect would turn the POST into a GET.
            async with self._session.post(
                self.url, data=form | parameters, allow_redirects=False
            ) as response:
                retry_after = _seconds(response.headers.get("Retry-After", ""))
                if response.status != 200:
                    raise WikiError(f"HTTP {response.status} from {self.url.path}", retry_after)
                body = bytearray()
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        raise OversizedError(f"a reply of over {MAX_REPLY_BYTES} bytes")
        except (aiohttp.ClientError, TimeoutError) as error:
            raise WikiError(type(error).__name__) from error
        reply = orjson.loads(body)
        # Errors, and a lagging database, come with HTTP 200.
        if "error" in reply:
            raise WikiError(f"API error {reply['error']['code']}", retry_after)
        return reply["query"]


class OversizedError(WikiError):
    """One reply was too large. The wiki itself may be well."""


def _is_article(page: Any) -> bool:
    return (
        page.get("ns") == 0
        and not page.get("missing")
        and "disambiguation" not in page.get("pageprops", ())
    )


def _seconds(retry_after: str) -> float:
    """The header holds either seconds or a date."""
    if retry_after.isdecimal():
        return float(retry_after)
    with suppress(ValueError, TypeError):
        return (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds()
    return 0
