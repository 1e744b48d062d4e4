import pytest

from rdvi.events import Comment
from rdvi.pipeline import Job, Pipeline
from tests.wikis import store_of

TRADE = "法国的葡萄酒出口受到关税的影响很大。"
PAGES = [
    {
        "title": "法国",
        "text": "法国是位于欧洲西部的一个共和国。巴黎的博物馆每年接待很多游客。"
        "阿尔卑斯山区有不少滑雪场和度假村。铁路连接了全国的主要城市。"
        f"{TRADE}农民经常走上街头表达自己的不满。面包和奶酪是餐桌上常见的食品。"
        "足球是最受欢迎的一项体育运动。核电站提供了全国大部分的电力。",
    },
    {"title": "华为", "text": "华为是一家制造通信设备的公司。它的总部位于广东省的深圳市。"},
]
ON_TRADE = "法国葡萄酒的出口又要被加关税了"


@pytest.fixture
def evidence(tmp_path, bundles, models):
    stores = {
        stored: store_of(tmp_path, "zh", PAGES, models.ranker("zh") if stored else None, stored)
        for stored in (True, False)
    }

    async def find(*texts, stored=True, **settings):
        pipeline = Pipeline(bundles, [stores[stored]], models, retrieval=settings)
        asked = await pipeline.ask("zh", [Job(Comment(id=1, text=text)) for text in texts])
        return asked[0][1].evidence

    return find


@pytest.mark.parametrize("ranking", ["combined", "simcse", "bm25"])
async def test_each_ranking_finds_the_sentence_on_topic(evidence, ranking):
    assert [each.text for each in await evidence(ON_TRADE, ranking=ranking, window=1)] == [TRADE]


async def test_the_window_and_k_are_obeyed_and_segments_do_not_overlap(evidence):
    (wide,) = await evidence(ON_TRADE, window=5)
    assert wide.text.count("。") == 5
    several = await evidence(ON_TRADE, window=1, top_k=3, min_overlap=0)
    assert several[0].text == TRADE
    assert len({each.text for each in several}) == 3
    assert [each.score for each in several] == sorted((e.score for e in several), reverse=True)


async def test_a_country_that_is_only_named_gives_no_evidence(evidence):
    assert await evidence("法国这下可真是太厉害了") == []


async def test_any_other_name_gets_its_opening_when_nothing_fits_better(evidence):
    (found,) = await evidence("华为这下可真是太厉害了")
    assert found.text.startswith("华为是一家")


async def test_neither_stored_vectors_nor_neighbours_change_evidence(evidence):
    alone = await evidence(ON_TRADE)
    assert alone
    assert await evidence(ON_TRADE, stored=False) == alone
    assert await evidence(ON_TRADE, "华为的通信设备", "法国的滑雪场和度假村") == alone


@pytest.mark.parametrize(("fillers", "found"), [(0, True), (40, False)])
async def test_one_shared_noun_is_enough_only_in_a_short_page(
    tmp_path, bundles, models, fillers, found
):
    text = "".join(f"第{n}个大区的首府是一座很古老的小城。" for n in range(fillers)) + TRADE
    store = store_of(tmp_path, "zh", [{"title": "法国", "text": text}], None, "sized")
    job = Job(Comment(id=1, text="法国的葡萄酒也不过如此"))
    ((_, knowledge),) = await Pipeline(bundles, [store], models).ask("zh", [job])
    assert bool(knowledge.evidence) == found
