import asyncio
import time
from contextlib import AsyncExitStack, aclosing

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from rdvi.errors import SetupError
from rdvi.events import Comment
from rdvi.pipeline import Job, Pipeline
from rdvi.wiki import api, cache, live
from rdvi.wiki.live import LiveOptions, LiveWiki
from rdvi.wiki.store import Store
from scripts.mediawiki import MediaWiki
from tests.conftest import needing_packages
from tests.stream import eventually

PAGES = {
    "法國": "'''法國'''是位於西歐的國家。法國的鐵路工人經常舉行罷工。",
    "法兰西": "#REDIRECT [[法國]]",
    "德国": "德国是位于中欧的国家。Its railway timetable is famous.",
    "美国": "这个维基自己的美国条目，内容与笔记不同。",
    "长城": "DISAMBIGUATION 长城可以指很多事物。",
    "环路一": "#REDIRECT [[环路二]]",
    "环路二": "#REDIRECT [[环路一]]",
    "User:Admin": "这是用户页，不是条目。",
}


@pytest.fixture(scope="module")
def mediawiki(tmp_path_factory):
    with needing_packages(), MediaWiki(tmp_path_factory.mktemp("mediawiki"), PAGES) as server:
        yield server


class Relay:
    """Stands before the real wiki, to count requests and to inject faults."""

    def __init__(self, upstream):
        self.upstream, self.requests, self.fault = upstream, [], None

    async def handle(self, request):
        form = dict(await request.post())
        self.requests.append({**form, "agent": request.headers["User-Agent"]})
        if self.fault and (response := await self.fault(form)):
            return response
        async with aiohttp.request("POST", self.upstream, data=form) as reply:
            return web.Response(body=await reply.read())


@pytest.fixture
async def relay(mediawiki):
    relay, app = Relay(mediawiki.url), web.Application()
    app.router.add_post("/api.php", relay.handle)
    async with TestServer(app) as server:
        relay.url = str(server.make_url("/"))
        yield relay


@pytest.fixture
async def connect(relay, tmp_path):
    async with AsyncExitStack() as stack:

        def wiki(wait_seconds=30, **options):
            source = LiveWiki(
                relay.url, LiveOptions(tmp_path / "cache.db", wait_seconds, **options)
            )
            stack.push_async_callback(source.aclose)
            return source

        yield wiki


def titles(found):
    return {query: [page.title for page in pages] for query, pages in found.items()}


async def test_a_comment_gets_evidence_from_a_real_mediawiki(bundles, models, mediawiki, tmp_path):
    wiki = LiveWiki(mediawiki.url, LiveOptions(tmp_path / "cache.db", 30))
    async with Pipeline(bundles, [wiki], models) as pipeline:
        (label,) = await pipeline.label([Job(Comment(id=1, text="法国的铁路工人又罢工了"))])
    (evidence,) = label.evidence
    assert (label.entities, label.degraded) == (["法國"], [])
    assert evidence.text == "法国是位于西欧的国家。法国的铁路工人经常举行罢工。"
    assert evidence.url.endswith("%E6%B3%95%E5%9C%8B")
    assert evidence.revision > 0


async def test_a_worker_fetches_a_storys_pages_before_any_comment(stream, relay):
    def fetched():
        return [each["titles"] for each in relay.requests if "explaintext" in each]

    def publish():
        stream.create_inputs()
        stream.worker("--wiki", relay.url)
        assert fetched() == []
        stream.send(stream.news, [{"id": 1, "title": "法国的铁路又停运了"}])
        return eventually(fetched)

    # In a thread, since the relay needs this event loop.
    assert await asyncio.to_thread(publish) == ["法國"]


async def test_names_lead_only_to_articles_however_many_there_are(connect):
    nowhere = ["长城", "环路一", "User:Admin", "德国|法國", "德国#历史", "长" * 200, "en:X", "_"]
    nowhere += [f"无{number}" for number in range(60)]
    found = await connect().lookup("zh", [*nowhere, "法兰西", "法蘭西", "德国"])
    linked = {"法兰西": ["法國"], "法蘭西": ["法國"], "德国": ["德国"]}
    assert titles(found) == {name: [] for name in nowhere} | linked


async def test_concurrent_askers_share_requests_and_a_restart_repeats_none(connect, relay):
    wiki = connect(contact="ops@example.org")
    answers = await asyncio.gather(*(wiki.lookup("zh", ["德国", "无"]) for _ in range(5)))
    answers.append(await connect().lookup("zh", ["德国", "无"]))
    assert [titles(each) for each in answers] == [{"德国": ["德国"], "无": []}] * 6
    assert titles(await wiki.lookup("en", ["Germany"])) == {"Germany": []}
    assert len(relay.requests) == len(["language", "titles", "extract"])
    assert "(ops@example.org)" in relay.requests[0]["agent"]


async def test_a_cached_answer_expires(connect, relay, monkeypatch):
    await connect().lookup("zh", ["无"])
    later = time.time() + 2 * 86400
    monkeypatch.setattr(cache.time, "time", lambda: later)
    await connect().lookup("zh", ["无"])
    assert [each.get("titles") for each in relay.requests] == [None, "无", "无"]


async def test_a_comments_words_leave_only_with_the_opt_in(connect, relay, tmp_path):
    text = 'Timetable insource:"'
    assert await connect().search("zh", [text]) == {text: ()}
    assert relay.requests == []
    found = await connect(search=True).search("zh", [text, "timetable"])
    assert titles(found)["timetable"] == ["德国"]
    assert relay.requests[1]["srsearch"] == "timetable OR insource"
    assert not any(b"insource" in file.read_bytes() for file in tmp_path.iterdir())


async def test_a_live_wiki_fills_only_the_gaps_of_an_earlier_store(
    bundles, models, store, connect, relay
):
    pipeline = Pipeline(bundles, [Store(store), connect()], models)
    (label,) = await pipeline.label([Job(Comment(id=1, text="美国和德国"))])
    assert label.entities == ["美国", "德国"]
    assert not any("美国" in each.get("titles", "") for each in relay.requests)


@pytest.mark.parametrize(
    "reply",
    [
        lambda: web.json_response({"error": {"code": "maxlag"}}),
        lambda: web.Response(status=500),
        lambda: web.Response(text="<html>Log in</html>"),
        lambda: web.json_response({"query": {"pages": [{"ns": 0, "title": "德国"}]}}),
        lambda: web.Response(body=b" " * (api.MAX_REPLY_BYTES + 1)),
    ],
    ids=["error with 200", "500", "not the API", "no extract", "oversized"],
)
async def test_an_error_is_flagged_and_never_cached(bundles, models, connect, relay, reply):
    async def fault(form):
        return reply() if "explaintext" in form else None

    job = Job(Comment(id=1, text="德国真好"))
    relay.fault = fault
    (failed,) = await Pipeline(bundles, [connect()], models).label([job])
    relay.fault = None
    (healed,) = await Pipeline(bundles, [connect()], models).label([job])
    assert (failed.degraded, failed.entities) == (["wiki_unavailable"], [])
    assert (healed.degraded, healed.entities) == ([], ["德国"])


async def test_retry_after_is_obeyed_and_then_the_wiki_is_used_again(connect, relay, monkeypatch):
    asked_at = []

    async def fault(_):
        asked_at.append(time.monotonic())
        return (
            web.Response(status=429, headers={"Retry-After": "1"}) if len(asked_at) == 1 else None
        )

    monkeypatch.setattr(live, "_REST_AFTER_FAILURE_SECONDS", 0)
    relay.fault, wiki = fault, connect()
    while not await wiki.lookup("zh", ["德国"]):
        await asyncio.sleep(0.05)
    assert asked_at[1] - asked_at[0] >= 1


async def test_a_wiki_that_hangs_costs_a_bounded_wait_and_is_fetched_from_behind(connect, relay):
    released = asyncio.Event()

    async def fault(_):
        await released.wait()

    relay.fault, wiki = fault, connect(wait_seconds=0.1)
    assert [await wiki.lookup("zh", ["德国"]) for _ in range(3)] == [{}] * 3
    assert len(relay.requests) == 1
    released.set()
    while not (found := await wiki.lookup("zh", ["德国"])):
        await asyncio.sleep(0.05)
    assert titles(found) == {"德国": ["德国"]}


async def test_the_request_budget_is_divided_among_replicas(connect, relay):
    start = time.monotonic()
    await connect(requests_per_minute=600, replicas=4).lookup("zh", ["德国"])
    assert time.monotonic() - start >= (len(relay.requests) - 1) * 0.4 == 0.8


async def test_wikipedia_needs_the_operators_contact(tmp_path):
    with pytest.raises(SetupError, match="--wiki-contact"):
        LiveWiki("https://zh.wikipedia.org", LiveOptions(tmp_path / "cache.db", 1))
    options = {"contact": "ops@example.org", "requests_per_minute": None, "replicas": 1}
    async with aclosing(api.Api("https://zh.wikipedia.org/wiki/X", **options)) as wikipedia:
        assert str(wikipedia.url) == "https://zh.wikipedia.org/w/api.php"
