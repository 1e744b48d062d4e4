"""Compares what is on the input topics with what is on the output topics.

It shares no code with the worker or with the load: only librdkafka, and the documented events.
"""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

Place = tuple[int, int]

_GROUP = "rdvi"
_READ_SECONDS = 60


def read_all(options: Mapping[str, Any], topic: str) -> Iterator[Message]:
    """What was committed to a topic, to its end."""
    consumer = Consumer({**options, "group.id": "audit", "enable.partition.eof": True})
    try:
        unfinished = set(consumer.list_topics(topic, 30).topics[topic].partitions)
        consumer.assign([TopicPartition(topic, partition, -2) for partition in unfinished])
        while unfinished:
            if (message := consumer.poll(_READ_SECONDS)) is None:
                raise TimeoutError(f"{topic} could not be read to its end")
            if not (error := message.error()):
                yield message
            elif error.code() == KafkaError._PARTITION_EOF:
                unfinished.discard(message.partition())
    finally:
        consumer.close()


def committed_lag(options: Mapping[str, Any], topics: Sequence[str], group: str = _GROUP) -> int:
    consumer = Consumer({**options, "group.id": group, "enable.auto.commit": False})
    try:
        known = consumer.list_topics(timeout=30).topics
        partitions = [TopicPartition(t, index) for t in topics for index in known[t].partitions]
        return sum(
            consumer.get_watermark_offsets(each, 30)[1] - max(each.offset, 0)
            for each in consumer.committed(partitions, 30)
        )
    finally:
        consumer.close()


def final_lag(options: Mapping[str, Any], seconds: float) -> int:
    """Zero twice running, since a waiting comment moves between two of these topics."""
    deadline = time.monotonic() + seconds
    lags = [1, 1]
    while any(lags[-2:]) and time.monotonic() < deadline:
        time.sleep(1)
        lags.append(committed_lag(options, ["news", "comments", f"{_GROUP}-retry"]))
    return lags[-1]


def audit(options: Mapping[str, Any], crashes: Sequence[tuple[float, float]]) -> dict[str, int]:
    """`crashes` are the periods, in Unix time, in which a process was killed or cut off."""
    known = {None, *(json.loads(each.value() or b"")["id"] for each in read_all(options, "news"))}
    sent = {_place(each): each for each in read_all(options, "comments")}
    good = {place: event for place, each in sent.items() if (event := _comment(each.value()))}
    ended: dict[Place, list[float]] = defaultdict(list)
    labelled, dead, wrong = set(), set(), 0
    for message in read_all(options, "irony-labels"):
        label = json.loads(message.value() or b"")
        place = (label["source"]["partition"], label["source"]["offset"])
        labelled.add(place)
        ended[place].append(_written_at(message))
        event = good.get(place)
        wrong += (
            event is None
            or not label["comment_id"] == (message.key() or b"").decode() == str(event["id"])
            or ("no_news" in label["degraded"]) != (event.get("news_id") not in known)
        )
    for message in read_all(options, "irony-dead-letters"):
        source = json.loads(message.value() or b"")["source"]
        place = (source["partition"], source["offset"])
        dead.add(place)
        ended[place].append(_written_at(message))
        wrong += source["topic"] != "comments" or place not in sent
    # A repeat is put down to the first crash that the comment was under way in.
    repeats: Counter[int | None] = Counter()
    for place in ended.keys() & sent.keys():
        first, last = _written_at(sent[place]), max(ended[place])
        during = (n for n, (start, end) in enumerate(crashes) if first <= end and start <= last)
        repeats[next(during, None)] += len(ended[place]) - 1
    return {
        "sent": len(sent),
        "labelled": len(labelled),
        "dead_lettered": len(dead),
        "good_dead_lettered": len(dead & good.keys()),
        "lost": len(sent.keys() - ended.keys()),
        "wrong": wrong,
        "duplicates": repeats.total(),
        "duplicates_without_crash": repeats.pop(None, 0),
        "max_duplicates_per_crash": max(repeats.values(), default=0),
    }


def _comment(value: bytes | None) -> dict[str, Any] | None:
    try:
        event = json.loads((value or b"").decode())
        return event if isinstance(event["id"], str | int) and event["text"].strip() else None
    except ValueError, LookupError, TypeError, AttributeError:
        return None


def _place(message: Any) -> Place:
    return message.partition(), message.offset()


def _written_at(message: Message) -> float:
    return message.timestamp()[1] / 1000
