import bz2
import gzip
import json
import random
import sqlite3
from contextlib import closing
from itertools import count
from types import SimpleNamespace

import pytest

from rdvi.errors import SetupError
from rdvi.wiki.importer import import_wiki
from rdvi.wiki.store import Store

PLAIN = [{"title": "美国", "text": "美国是北美洲的一个联邦制国家。", "redirects": ["USA"]}]
CIRRUS = [
    document
    for page in (
        {"title": "美国", "version": 7, "redirect": [{"namespace": 0, "title": "USA"}]},
        {"title": "讨论", "namespace": 1},
        {"title": "苹果 (消歧义)"},
        {"title": "长城", "template": ["Template:Disambig"]},
        {"title": "联想", "text": "联想可以指：\n一家公司\n一种心理活动"},
        {"title": "Mercury", "text": "Mercury may refer to: a planet, an element."},
        {"title": "Category:国家"},
    )
    for document in ({"index": {"_id": "1"}}, {"namespace": 0, "text": PLAIN[0]["text"], **page})
]


def lines(records):
    return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in records).encode()


@pytest.fixture
def build(tmp_path, models):
    def run(content, seconds=60):
        (tmp_path / "dump").write_bytes(content)
        import_wiki([tmp_path / "dump"], tmp_path / "wiki.db", "zh", models.ranker("zh"), seconds)
        return Store(tmp_path / "wiki.db")

    return run


@pytest.mark.parametrize(
    "content",
    [
        lines(PLAIN),
        b"\xef\xbb\xbf" + lines(PLAIN).replace(b"\n", b"\r\n\r\n"),
        gzip.compress(lines(CIRRUS)),
        bz2.compress(lines(CIRRUS)),
    ],
    ids=["plain", "windows", "cirrus gzip", "cirrus bzip2"],
)
async def test_only_articles_are_found_by_any_spelling_of_their_titles(build, content):
    names = ["美國", "ｕｓａ", "讨论", "苹果 (消歧义)", "长城", "联想", "Mercury", "Category:国家"]
    found = await build(content).lookup("zh", names)
    assert [[page.title for page in found[name]] for name in names] == [["美国"]] * 2 + [[]] * 6
    assert found["美國"][0].url == "https://zh.wikipedia.org/wiki/%E7%BE%8E%E5%9B%BD"


async def test_a_search_query_stays_text(build):
    queries = ['联邦制 " OR * NEAR(', "'); DROP TABLE pages; --", ""]
    found = await build(lines(PLAIN)).search("zh", queries)
    assert [len(found[query]) for query in queries] == [1, 0, 0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lines(PLAIN) + b"{broken\n", "line 2"),
        (lines([{"text": "no title"}]), "title: Field required"),
        (gzip.compress(lines(PLAIN))[:-9], "Cannot read"),
        (b"", "no article"),
    ],
)
async def test_a_failed_import_leaves_the_old_store_whole(build, tmp_path, content, cause):
    build(lines(PLAIN))
    before = (tmp_path / "wiki.db").read_bytes()
    with pytest.raises(SetupError, match=cause):
        build(content)
    assert (tmp_path / "wiki.db").read_bytes() == before


async def test_a_running_reader_follows_a_new_import_and_outlasts_a_bad_file(build, tmp_path):
    running = build(lines(PLAIN))
    assert (await running.lookup("zh", ["美国"]))["美国"][0].text == PLAIN[0]["text"]
    build(lines([{"title": "美国", "text": "新的正文。"}]))
    assert (await running.lookup("zh", ["美国"]))["美国"][0].text == "新的正文。"
    (tmp_path / "junk").write_text("no store")
    (tmp_path / "junk").replace(tmp_path / "wiki.db")
    assert (await running.lookup("zh", ["美国"]))["美国"][0].text == "新的正文。"


async def test_a_folder_of_shards_is_one_dump_and_popular_pages_get_vectors_first(
    tmp_path, models, monkeypatch
):
    (shards := tmp_path / "shards").mkdir()
    for number, title in enumerate(["冷门", "热门"]):
        page = {"title": title, "text": "一句话。", "popularity_score": number}
        (shards / f"{number}.json.bz2").write_bytes(bz2.compress(lines([page])))
    clock = SimpleNamespace(monotonic=count().__next__)
    monkeypatch.setattr("rdvi.wiki.importer.time", clock)
    monkeypatch.setattr("rdvi.wiki.importer._SENTENCES_AT_ONCE", 1)
    assert import_wiki([shards], tmp_path / "wiki.db", "zh", models.ranker("zh"), 2) == (2, 1)
    found = await Store(tmp_path / "wiki.db").lookup("zh", ["冷门", "热门"])
    assert [bool(page.encoded) for (page,) in found.values()] == [False, True]


async def test_reading_leaves_a_store_and_its_folder_as_they_were(build, tmp_path):
    store = build(lines(PLAIN))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert (await store.search("zh", ["联邦制"]))["联邦制"]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_file_that_is_no_store_is_neither_read_nor_overwritten(build, tmp_path):
    (tmp_path / "wiki.db").write_text("precious")
    with pytest.raises(SetupError, match="left alone"):
        build(lines(PLAIN))
    with pytest.raises(SetupError, match="not a whole wiki store"):
        Store(tmp_path / "wiki.db")


def test_a_store_from_a_later_release_is_refused(build, tmp_path):
    build(lines(PLAIN))
    with closing(sqlite3.connect(tmp_path / "wiki.db")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(SetupError, match="upgrade RDVI"):
        Store(tmp_path / "wiki.db")


async def test_search_ranks_as_fts5_does(build, tmp_path):
    chance = random.Random(0)
    vocabulary = [f"{a}{b}{a}x" for a in "bdfgk" for b in "aiou"]

    def text(most):
        return " ".join(chance.choices(vocabulary, k=chance.randint(1, most)))

    pages = [{"title": f"{text(1)} {number}", "text": text(12)} for number in range(200)]
    store, queries = build(lines(pages), seconds=0), [text(5) for _ in range(50)]
    with closing(sqlite3.connect(tmp_path / "wiki.db")) as db:
        for query, found in (await store.search("zh", queries)).items():
            expected = db.execute(
                """SELECT pages.title FROM search JOIN pages ON id = search.rowid
                WHERE search MATCH ? ORDER BY round(bm25(search, 4, 1), 9), id LIMIT 2""",
                [" OR ".join(set(query.split()))],
            )
            assert [(page.title,) for page in found] == expected.fetchall()
