import bz2
import gzip
import json
import sqlite3
from contextlib import closing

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
    names = ["美國", "ｕｓａ", "讨论", "苹果 (消歧义)", "长城"]
    found = await build(content).lookup("zh", names)
    assert [[page.title for page in found[name]] for name in names] == [["美国"]] * 2 + [[]] * 3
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
