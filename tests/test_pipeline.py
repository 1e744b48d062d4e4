import pytest

from rdvi.errors import RejectedError, UnavailableError
from rdvi.events import Comment, Label, News
from rdvi.pipeline import Job, Pipeline
from rdvi.stories import Story
from scripts.worker import example_values
from tests.faults import Breaking

NOTES = dict(zip(*(example_values("notes", f) for f in ("title", "text")), strict=True))


def job(text, story=None, **fields):
    return Job(Comment(id="1", text=text, **fields), story and Story.of(News(id=1, **story)))


async def test_evidence_is_the_relevant_segment_verbatim(pipeline):
    (label,) = await pipeline.label([job("关税的成本最后都转嫁给消费者", context="美國上調關稅")])
    (evidence,) = label.evidence
    assert label.entities == [evidence.title] == ["美国"]
    assert evidence.text in NOTES["美国"]
    assert "转嫁给本国消费者" in evidence.text
    assert label.ironic == (label.probability >= label.threshold)


async def test_context_and_knowledge_both_reach_the_model(pipeline, bundles, models):
    jobs = [job("工匠精神名不虚传", context="日本企业篡改质检数据"), job("工匠精神名不虚传")]
    labels = [*await Pipeline(bundles, [], models).label(jobs), *await pipeline.label(jobs[:1])]
    assert [bool(label.evidence) for label in labels] == [False, False, True]
    assert len({label.probability for label in labels}) == 3


async def test_a_text_without_names_is_searched_for_and_hits_are_no_entities(pipeline):
    found, nothing = await pipeline.label([job("信号故障造成列车晚点，乘客滞留站台"), job("晚安")])
    assert (found.entities, [each.title for each in found.evidence]) == ([], ["北京地铁"])
    assert (nothing.entities, nothing.evidence, nothing.degraded) == ([], [], [])


async def test_a_storys_body_adds_entities_and_inline_context_replaces_the_story(pipeline):
    story = {"title": "日本新闻", "body": "英国方面作出了回应。"}
    jobs = [job("好", story, news_id=1), job("好", news_id=1, context="美国"), job("好", news_id=1)]
    labels = await pipeline.label(jobs)
    assert [label.entities for label in labels] == [["日本", "英国"], ["美国"], []]
    assert [label.degraded for label in labels] == [[], [], ["no_news"]]


async def test_one_comment_that_breaks_its_batch_is_isolated(bundles, models):
    pipeline = Pipeline(bundles, [], Breaking(models, lambda text: "毒" in text))
    results = await pipeline.label([job(text) for text in ("一", "二", "毒药", "四", "五")])
    assert [type(each) for each in results] == [Label, Label, RejectedError, Label, Label]
    assert results[2].reason == "processing_failed"
    assert "毒" not in results[2].detail


async def test_models_that_fail_on_everything_are_an_outage_and_blame_no_comment(bundles, models):
    with pytest.raises(UnavailableError):
        await Pipeline(bundles, [], Breaking(models, lambda _: True)).label([job("一"), job("二")])
