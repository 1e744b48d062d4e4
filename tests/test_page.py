"""The page, in Chromium, on the real server."""

import json

import pytest
from selenium.webdriver.common.by import By

from scripts.browser import Page
from scripts.server import HttpServer
from scripts.worker import EXAMPLES
from tests.conftest import needing_packages
from tests.stream import eventually
from tests.test_cli import parsed
from tests.test_http import TOKEN

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"
OWN = [
    {"title": "遥遥领先", "text": "常用来调侃夸大的宣传。", "url": "https://wiki.example/1"},
    {"title": "绝绝子", "text": f"{MARKUP}是网络用语。", "url": "javascript:alert(3)"},
]
DROP = """
const dataTransfer = new DataTransfer();
dataTransfer.items.add(new File([arguments[0]], arguments[1]));
document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("page")


@pytest.fixture(scope="module")
def opened(folder, store):
    (own := folder / "own.jsonl").write_text("\n".join(map(json.dumps, OWN)))
    flags = ("--wiki", store, "--own-pages", own, "--token", TOKEN)
    with needing_packages(), Page(folder) as page, HttpServer(folder, *flags) as server:
        yield page, server.url


@pytest.fixture
def page(opened):
    page, url = opened
    page.get(url)
    page.ask("", "好")
    page.shown("#token").send_keys(TOKEN + "\t")
    yield page
    loaded = page.execute_script("return performance.getEntriesByType('resource').map(e => e.name)")
    assert all(each.startswith(url) for each in loaded)
    assert [each for each in page.get_log("browser") if each["source"] != "network"] == []


def test_a_comment_gets_its_verdict_entities_and_passage_with_a_link(page):
    page.ask("美国宣布再次上调进口关税", "果然遥遥领先")
    assert page.shown("#verdict").text in ("Ironic", "Not ironic")
    assert page.shown("#entities").text.split() == ["遥遥领先", "美国"]
    assert OWN[0]["text"] in page.shown("#evidence").text
    assert page.shown("#evidence a").get_attribute("href") == OWN[0]["url"]
    page.ask("", " ")
    assert "white space" in page.shown("#one-problem").text


def test_markup_in_a_comment_a_page_or_a_headline_stays_text(page):
    page.ask("", text := f"真是绝绝子，这也太好了吧{MARKUP}")
    assert page.shown("#echo").text == text
    assert MARKUP in page.shown("#evidence").text
    assert page.shown("#evidence a").get_attribute("href") is None
    page.execute_script(DROP, f"\ufeffID;Text;Context\r\n1;太好了;{MARKUP}\r\n2;;x\r\n", "a.csv")
    assert page.shown("#stories td").text == MARKUP
    assert page.shown("#progress").text.startswith("1 labelled, 1 rejected. a.csv, line 3:")
    assert not page.find_elements(By.CSS_SELECTOR, "main img, main script")


def test_a_file_gives_the_stories_by_irony_and_its_labels_to_download(page, folder):
    big = json.dumps({"id": "big", "news_id": "n1", "text": "好", "meta": {"n": 2**70}})
    (file := folder / "in.jsonl").write_text((EXAMPLES / "comments.jsonl").read_text() * 40 + big)
    page.choose("news", EXAMPLES / "news.jsonl")
    page.choose("comments", file)
    page.shown("#labels").click()
    labels = parsed(eventually(lambda: next(folder.glob("labels.jsonl"), None)).read_bytes())
    assert (len(labels), labels[-1]["meta"]) == (321, {"n": 2**70})
    rows = [line.rsplit(maxsplit=3) for line in page.shown("#stories").text.splitlines()]
    ironic = [int(row[1]) for row in rows]
    assert ironic == sorted(ironic, reverse=True)
    assert (len(rows), sum(ironic)) == (5, sum(label["ironic"] for label in labels))


def test_a_file_that_cannot_be_read_gets_a_message(page):
    page.execute_script(DROP, "name,age\n1,2\n", "people.csv")
    assert "columns id and text" in page.shown("#many-problem").text
