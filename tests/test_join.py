import json
import time

from rdvi.stories import Story, StoryTable
from streams.records import Envelope
from tests.stream import comments, eventually

COUNTRIES = ["美国", "日本", "英国", "四川"]


def story(name, country, **more):
    return {"id": name, "title": f"{country}的新闻", **more}


def test_the_join_holds_for_any_keys_and_partitions_across_workers_and_restarts(stream):
    stream.create_inputs(news=3, comments=5)
    workers = [each.wait_until_ready() for each in (stream.launch(), stream.launch())]

    def comment_on_each(first):
        for number in range(first, first + 20):
            events = comments(1, number, news_id=number % 4)
            stream.send(stream.comments, events, key=f"k{number}", partition=number % 5)

    for number, country in enumerate(COUNTRIES):
        stream.send(stream.news, [story(number, country)], key="same", partition=number % 3)
    comment_on_each(0)
    stream.labelled(20)
    assert [worker.terminate() for worker in workers] == [0, 0]
    comment_on_each(20)
    stream.worker()
    for number, label in stream.labelled(40).items():
        assert (label["entities"], label["degraded"]) == ([COUNTRIES[int(number) % 4]], [])


def test_a_comment_waits_for_its_story_and_blocks_nothing(stream):
    stream.create_inputs()
    stream.worker("--story-wait", "8")
    sent_at = time.time()
    early, orphan = comments(1, 0, news_id="late"), comments(1, 1, news_id="never")
    stream.send(stream.comments, [*orphan, *early, *comments(1, 2)])
    assert list(stream.labelled(1)) == ["2"]
    eventually(lambda: stream.lag() == 0)
    stream.send(stream.news, [story("late", "日本")])
    assert stream.labelled(2)["0"]["entities"] == ["日本"]
    assert stream.labelled(3)["1"]["degraded"] == ["no_news"]
    assert time.time() - sent_at >= 8


def test_no_comment_loses_its_story_to_a_backlog_of_news(stream):
    stream.create_inputs()
    worker = stream.worker("--story-wait", "0")
    # The news cannot move on while its stories are refused.
    with stream.kafka.denying("WRITE", stream.stories):
        time.sleep(0.5)
        stream.send(stream.news, [*(story(n, "英国") for n in range(5000)), story("last", "美国")])
        stream.send(stream.comments, [*comments(1, 0, news_id="last"), *comments(1, 1)])
        eventually(lambda: stream.stories in worker.probe("readyz")[1])
        time.sleep(3)
        assert list(stream.labelled(1)) == ["1"]
    label = stream.labelled(2, 90)["0"]
    assert (label["entities"], label["degraded"]) == (["美国"], [])


def test_an_edit_applies_from_then_on_and_an_old_story_is_forgotten(stream):
    stream.create_inputs()
    stream.kafka.create_topic(stream.stories, 2)
    expired = Story(id="expired", title="四川").model_dump_json().encode()
    stream.send(stream.stories, [expired, b"junk"], timestamp=int(time.time() - 91 * 86400) * 1000)
    stream.worker("--story-wait", "0")
    versions = [("美国", "2024-01-02"), ("日本", "2024-01-03"), ("英国", "2024-01-01")]
    for number, (country, updated_at) in enumerate(versions):
        stream.send(stream.news, [story(1, country, updated_at=updated_at)])
        stream.send(stream.comments, comments(1, 50 + number, news_id="expired"))
        # That label shows that the worker has all the news so far.
        stream.labelled(2 * number + 1)
        stream.send(stream.comments, comments(1, number, news_id=1))
        labels = stream.labelled(2 * number + 2)
    assert [labels[name]["entities"] for name in "012"] == [["美国"], ["日本"], ["日本"]]
    assert labels["50"]["degraded"] == ["no_news"]
    keys = [message.key() for message in stream.messages(stream.stories) if message.key()]
    assert len(set(keys)) == 3, "compaction must not keep only the version that came last"


def test_records_of_format_1_open_and_a_later_format_stops_the_worker(stream):
    stream.create_inputs()
    stream.kafka.create_topic(stream.retry)
    stream.kafka.create_topic(stream.stories)
    stored_story = {
        "schema_version": 1,
        "id": "1",
        "title": "新闻",
        "names": ["日本"],
        "lang": "zh",
    }
    stored_retry = {
        "schema_version": 1,
        "source": {"topic": stream.comments, "partition": 3, "offset": 4},
        "original": {
            "key": None,
            "value": "eyJpZCI6MSwidGV4dCI6Im9rIiwibmV3c19pZCI6MX0=",
            "headers": [],
            "timestamp": 1,
        },
        "deadline": 1.0,
        "due": 1.0,
    }
    assert json.loads(Envelope.model_validate(stored_retry).model_dump_json()) == stored_retry
    stream.send(stream.stories, [stored_story | {"updated_at": None, "recorded_at": 1.0}])
    stream.send(stream.retry, [stored_retry])
    worker = stream.worker()
    assert stream.labelled(1)["1"]["entities"] == ["日本"]
    stream.send(stream.retry, [stored_retry | {"schema_version": 2}])
    assert worker.process.wait(30) == 2
    assert "upgrade RDVI" in worker.logged()[-1]["problem"]
    assert stream.lag(stream.retry) == 1


def test_a_sweep_in_steps_forgets_exactly_the_old_stories():
    table, ids = StoryTable(), list(map(str, range(6001)))
    table.forget(1)
    table.add((Story(id=each, title=""), int(each) % 3) for each in ids)
    table.forget(2)
    assert list(table.find(ids)) == ids[2::3]
    table.close()
