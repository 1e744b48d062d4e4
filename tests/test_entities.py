import pytest
from hypothesis import given
from hypothesis import strategies as st

from rdvi.entities import is_place, read
from rdvi.linking import Linker, Subject
from rdvi.words import plain
from scripts.worker import example_values
from tests.wikis import store_of

CHINESE = [
    *({"title": title} for title in ("美国", "日本", "北京", "北京大学", "NBA", "微软", "马克龙")),
    *({"title": title} for title in ("今天", "问题", "城市", "文明", "东西", "王晓明", "大学")),
    {"title": "唐纳德·特朗普", "redirects": ["川普"]},
    {"title": "波音公司"},
    {"title": "英雄 (电影)"},
    {"title": "哈萨克斯坦"},
    {"title": "比尔·克林顿", "popularity_score": 5},
    {"title": "希拉里·克林顿", "popularity_score": 4},
    {"title": "贝拉克·奥巴马", "popularity_score": 9},
    {"title": "米歇尔·奥巴马", "popularity_score": 1},
]
ENGLISH = [
    *({"title": title} for title in ("India", "New York", "New York Times", "York", "Nestlé")),
    *({"title": title} for title in ("Trade", "Sweet", "Time", "Offended", "Times")),
    {"title": "Donald Trump", "text": "Donald Trump (born 1946) is a politician."},
    {"title": "John Conway", "text": "John Conway (1937–2020) was a mathematician."},
    {"title": "Mark Zuckerberg", "text": "Mark Zuckerberg (born 1984) runs a company."},
    {"title": "European Union", "text": "The European Union (EU) is a union of states."},
    {"title": "Myanmar", "text": "Myanmar, also known as Burma, is a country in Asia."},
    {"title": "Germany", "text": "Germany is a country. Its German towns speak German."},
    {"title": "Jane Goodall", "text": "Jane Morris Goodall is a scientist who studies apes."},
    {
        "title": "United States",
        "text": "The United States (USA) or America, or the U.S., is a country.",
    },
    *(
        {"title": title}
        for title in ("Salmon", "Canada", "Buddhism", "Iraq", "Sweden", "Don (river)")
    ),
]


@pytest.fixture(scope="module")
def linked(tmp_path_factory):
    stores = [
        store_of(tmp_path_factory.mktemp(language), language, pages)
        for language, pages in (("zh", CHINESE), ("en", ENGLISH))
    ]

    async def titles(language, text):
        (found,) = await Linker(stores, None).link(language, [Subject(text)])
        return [entity.page.title for entity in found.entities]

    return titles


@pytest.mark.parametrize(
    ("text", "titles"),
    [
        ("美国和日本都去了", ["美国", "日本"]),
        ("美國又來了", ["美国"]),
        ("北京大学真不错", ["北京大学"]),
        ("ＮＢＡ又停赛了", ["NBA"]),
        ("今年的nba不好看", ["NBA"]),
        ("今天的问题很多", []),
        ("这个城市的东西很文明", []),
        ("微软和马克龙", ["微软", "马克龙"]),
        ("为川普点赞", ["唐纳德·特朗普"]),
        ("特朗普说了", ["唐纳德·特朗普"]),
        ("特郎普，你好", ["唐纳德·特朗普"]),
        ("唐纳德特朗普说了", ["唐纳德·特朗普"]),
        ("哈萨克思坦很大", ["哈萨克斯坦"]),
        ("波音又出事了", ["波音公司"]),
        ("《英雄》很好看", ["英雄 (电影)"]),
        ("王小明来了", []),
        ("奥巴马和克林顿", ["贝拉克·奥巴马"]),
    ],
)
async def test_chinese_names_are_linked_and_ordinary_words_are_left(linked, text, titles):
    assert await linked("zh", text) == titles


@pytest.mark.parametrize(
    ("text", "titles"),
    [
        ("I read the New York Times in india", ["New York Times", "India"]),
        ("Trump is right about the EU's rules", ["Donald Trump", "European Union"]),
        ("Trade is sweet. Sweet time for us", []),
        ("because I AM SO OFFENDED", []),
        ("thanks, Nestle and Zuckerburg", ["Nestlé", "Mark Zuckerberg"]),
        ("the German press on Burma", ["Germany", "Myanmar"]),
        ("many Canadians, an Iraqi and a Buddhist", ["Canada", "Iraq", "Buddhism"]),
        ("most Americans, says Goodall", ["United States", "Jane Goodall"]),
        ("back in the US, or the USA", ["United States", "United States"]),
        ("some Swedish rubbish", ["Sweden"]),
        ("well, Don't ask", []),
        ("ask Kellyanne Conway or Salman", []),
        ("we like ＩＮＤＩＡ a lot", ["India"]),
        ("see https://example.org/India and @India", []),
    ],
)
async def test_english_names_are_linked_and_ordinary_words_are_left(linked, text, titles):
    assert await linked("en", text) == titles


async def test_a_title_in_a_later_source_beats_a_guess_in_an_earlier_one(tmp_path):
    stores = [
        store_of(tmp_path, "zh", [{"title": title}], name=title) for title in ("波音公司", "波音")
    ]
    (found,) = await Linker(stores, None).link("zh", [Subject("波音又出事了")])
    assert [entity.page.title for entity in found.entities] == ["波音"]


@pytest.mark.parametrize(
    ("title", "text", "place"),
    [
        ("法國", "", True),
        ("华为", "", False),
        ("Peru", "Peru (officially the Republic of Peru) is a large country in America.", True),
        ("Nokia", "Nokia is a company. It is the state's largest.", False),
    ],
)
def test_places_are_told_from_other_names(title, text, place):
    assert is_place(title, text) == place


@given(
    st.lists(st.sampled_from([*"美国的川普《》· .'\0😂", "New", "of", "york", "U.S."])).map("".join)
)
def test_a_mention_is_a_stretch_of_its_text(text):
    for name, start, end in read(text).mentions:
        assert name.lower() == plain(text)[start:end].lower()


def test_the_tagger_that_is_loaded_alone_is_textblobs():
    from textblob import en

    from rdvi.taggers import pattern

    words = " ".join(example_values("notes", "text", "en")).split()
    assert pattern.find_tags(words, pattern.lexicon) == en.parser.find_tags(words)
    assert [word in pattern.spelling for word in words] == [word in en.spelling for word in words]
