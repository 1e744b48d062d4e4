import json
import os
import time

import pytest

from rdvi.errors import SetupError
from rdvi.events import Comment
from rdvi.pipeline import Job, Pipeline
from rdvi.wiki.own import OwnPages
from tests.wikis import store_of

MEME = {"title": "遥遥领先", "text": "常用来调侃夸大的宣传。", "redirects": ["yylx"]}


def save(path, *pages):
    """Dated back, as a file is once its writer has finished."""
    path.write_text("".join(json.dumps(page) + "\n" for page in pages))
    os.utime(path, (0, time.time() - 5))
    return path


@pytest.fixture
def file(tmp_path):
    return save(tmp_path / "own.jsonl", MEME)


@pytest.fixture
def evidence(file, tmp_path, bundles, models):
    pages = [{"title": "华为公司", "redirects": ["华为"], "text": "华为是一家制造通信设备的公司。"}]
    pipeline = Pipeline(
        bundles, [store_of(tmp_path, "zh", pages)], models, own_pages=OwnPages(file)
    )

    async def texts(text):
        ((_, knowledge),) = await pipeline.ask("zh", [Job(Comment(id=1, text=text))])
        return [each.text for each in knowledge.evidence]

    return texts


@pytest.mark.parametrize("text", ["华为真是遥遥领先啊", "遙遙領先", "又是ＹＹＬＸ"])
async def test_a_phrase_that_is_no_name_finds_its_page_ahead_of_the_wiki(evidence, text):
    assert await evidence(text) == [MEME["text"]]


async def test_a_title_inside_another_word_is_not_linked(evidence):
    assert await evidence("看看xyylxx吧") == []


async def test_pages_are_added_replaced_and_removed_without_a_restart(evidence, file):
    from_wiki = await evidence("华为来了")
    assert from_wiki
    for text in ("第一版。", "改过的第二版。"):
        save(file, {"title": "华为公司", "text": text})
        assert await evidence("华为来了") == [text]
    save(file)
    assert await evidence("华为来了") == from_wiki
    assert await evidence("遥遥领先") == []


async def test_a_bad_or_unfinished_edit_leaves_the_last_good_pages(evidence, file):
    file.write_text("")
    assert await evidence("遥遥领先") == [MEME["text"]]
    save(file, {"title": "没有正文"})
    assert await evidence("遥遥领先") == [MEME["text"]]
    with pytest.raises(SetupError, match="line 1: text"):
        OwnPages(file)


def test_a_spreadsheet_of_pages_reads_like_json_lines(tmp_path):
    rows = "Our memes\r\nTitle;Text;Redirects;Lang\r\n"
    rows += "躺平;旧的;;\r\n躺平;不再努力。;摆烂|佛系;zh-CN\r\n"
    (tmp_path / "own.csv").write_text(rows, encoding="utf-8-sig", newline="")
    pages = OwnPages(tmp_path / "own.csv").current()
    assert pages.titled("zh", "佛系").text == pages.titled("zh", "躺平").text == "不再努力。"
    assert pages.titled("en", "佛系") is None
