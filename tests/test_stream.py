"""Events through a real worker, broker and Triton."""

import asyncio
import base64
import json
import signal
import subprocess
import sys
from pathlib import Path

from aiokafka import TopicPartition
from confluent_kafka.admin import ConfigResource
from jsonschema import validate

from scripts.processes import require
from streams.broker import Broker, started
from streams.consumer import _fetch
from streams.topics import reader
from tests.cases import BAD, ODD, PRIVATE, check_odd
from tests.conftest import needing_packages
from tests.faults import POISON
from tests.stream import comments, eventually
from tests.test_cli import schema

FAULTY = [sys.executable, "-m", "tests.faults"]


async def test_a_batch_takes_what_has_piled_up_behind_the_clients_last_reply(stream, monkeypatch):
    monkeypatch.setattr("streams.consumer._TOP_UP_MS", 20_000)
    stream.create_inputs()
    partition = TopicPartition(stream.comments, 0)
    stream.send(stream.comments, comments(1))
    async with started(reader(Broker(stream.kafka.address))) as consumer:
        consumer.assign([partition])
        while not consumer.highwater(partition):
            await asyncio.sleep(0.05)
        stream.send(stream.comments, comments(5, first=1))
        records, reached = await _fetch(consumer, stream.comments)
    assert [record.offset for record in records] == list(range(6))
    assert reached == {partition: 6}


def test_bad_records_get_dead_letters_and_odd_ones_get_labels(stream):
    stream.create_inputs(max_message_bytes=2**23)
    bad = [
        *BAD,
        ("tombstone", None),
        ("processing_failed", b'{"id":1,"text":"%s"}' % POISON.encode()),
    ]
    values = [value for _, value in bad]
    stream.send(stream.comments, values, key=b"\xff", headers=[("trace", b"\0"), ("empty", None)])
    stream.send(stream.comments, [b"x" * 900_000, b"x" * 3_000_000, *ODD])
    stream.send(stream.news, [{"id": 1, "headline": PRIVATE}])
    worker = stream.worker(program=FAULTY)

    check_odd(stream.labelled(len(ODD)))
    for message in stream.messages(stream.labels):
        label = json.loads(message.value())
        assert message.key().decode() == label["comment_id"]
        assert label["created_at"] < label["labeled_at"]
    letters = {}
    for letter in stream.read(stream.dead, len(bad) + 3):
        validate(letter, schema("dead-letter"))
        letters[letter["source"]["topic"], letter["source"]["offset"]] = letter
    for offset, (reason, value) in enumerate(bad):
        letter = letters[stream.comments, offset]
        assert letter["reason"] == reason
        assert letter["original"]["value"] == (value and base64.b64encode(value).decode())
        assert letter["original"]["key"] == "/w=="
        assert [each["value"] for each in letter["original"]["headers"]] == ["AA==", None]
    for offset in (len(bad), len(bad) + 1):
        letter = letters[stream.comments, offset]
        assert (letter["reason"], letter["original"]) == ("too_large", None)
    assert letters[stream.news, 0]["detail"] == "title: Field required"
    eventually(lambda: stream.lag() == stream.lag(stream.news) == 0)
    assert worker.terminate() == 0
    assert not any(text in str(worker.logged()) for text in (PRIVATE, POISON))


def test_aborted_records_are_not_labelled_and_gaps_leave_no_lag(stream):
    stream.create_inputs()
    producer = stream.transactional()
    for number in range(60):
        producer.begin_transaction()
        stream.send(stream.comments, comments(1, number), producer)
        (producer.abort_transaction if number % 2 else producer.commit_transaction)(30)
    stream.worker()
    assert set(stream.labelled(30)) == {str(number) for number in range(0, 60, 2)}
    eventually(lambda: stream.lag() == 0, 10)


def test_dead_letters_are_replayed_by_reason_once_the_mapping_is_right(stream):
    stream.create_inputs()
    stream.send(stream.news, [{"id": 1, "head": {"line": "美国上调关税"}}])
    stream.send(stream.comments, [{"id": 1, "body": "好", "news_id": 1}, b"{"], timestamp=10**12)
    before = stream.worker()
    stream.read(stream.dead, 3)
    before.terminate()
    everything = stream.replay("--dry-run")
    assert everything["replayed"] == {"invalid_event": 2, "invalid_json": 1}
    assert stream.replay("--since", "2999-01-01")["replayed"] == {}
    assert stream.messages(stream.retry) == []

    stream.worker("--comment-field", "text=body", "--news-field", "title=head.line")
    assert stream.replay("--reason", "invalid_event")["replayed"] == {"invalid_event": 2}
    (label,) = stream.read(stream.labels, 1)
    assert (label["entities"], label["degraded"]) == (["美国"], [])
    assert label["source"] == {"topic": stream.comments, "partition": 0, "offset": 0}
    assert label["created_at"] == "2001-09-09T01:46:40Z"
    assert len(stream.messages(stream.comments)) == 2


def test_a_worker_creates_only_its_own_topics_and_opens_only_its_probes(stream):
    worker = stream.worker("--retention-days", "2")
    assert stream.partitions(stream.comments) == stream.partitions(stream.news) == []
    days = {stream.labels: 2, stream.dead: 2, stream.retry: 2, stream.stories: 90}
    with stream.kafka.admin() as admin:
        configs = admin.describe_configs([ConfigResource("topic", name) for name in days])
        kept = {each.name: int(got.result()["retention.ms"].value) for each, got in configs.items()}
    assert kept == {name: number * 86_400_000 for name, number in days.items()}

    process = Path(f"/proc/{worker.process.pid}")
    own = {str(link.readlink()) for link in (process / "fd").iterdir() if link.exists()}
    tables = "".join(table.read_text() for table in (process / "net").glob("tcp*"))
    sockets = [line.split() for line in tables.splitlines()]
    listening = [each[1] for each in sockets if each[3] == "0A" and f"socket:[{each[9]}]" in own]
    assert listening == [f"0100007F:{worker.probe_port:04X}"]

    stream.kafka.create_topic(stream.comments)
    stream.send(stream.comments, comments(3))
    assert len(stream.labelled(3)) == 3
    # With Faust's handler this would open a debugger and hang.
    worker.signal(signal.SIGUSR2)
    assert worker.process.wait(10) == -signal.SIGUSR2


def test_a_topic_that_cannot_be_created_is_an_error_that_says_how(stream):
    stream.create_inputs()
    with (
        stream.kafka.denying("CREATE", stream.stories),
        stream.kafka.denying("CREATE", "kafka-cluster", "BROKER"),
    ):
        worker = stream.launch()
        assert worker.process.wait(60) == 2
    problem = worker.logged()[-1]["problem"]
    assert f"--create --topic {stream.stories}" in problem
    assert "cleanup.policy=compact,delete" in problem


def test_starting_at_the_latest_skips_old_comments_once_and_never_the_news(stream):
    stream.create_inputs()
    stream.send(stream.news, [{"id": 1, "title": "美国上调关税"}])
    stream.send(stream.comments, comments(3))
    stream.worker("--start", "latest").terminate()
    stream.send(stream.comments, comments(1, 3, news_id=1))
    stream.worker("--start", "latest")
    assert stream.labelled(1)["3"]["entities"] == ["美国"]


def test_a_header_whose_name_is_not_utf8_stops_nothing(stream):
    with needing_packages():
        require("kcat", "kcat")
    stream.create_inputs()
    for number, codec in enumerate(["none", "gzip"]):
        flags = ["-P", "-b", stream.kafka.address, "-t", stream.comments, "-z", codec]
        lines = "".join(json.dumps(each) + "\n" for each in comments(20, 20 * number))
        subprocess.run(["kcat", *flags, "-H", b"\xff\xfe=1"], input=lines.encode(), check=True)
    stream.worker()
    assert len(stream.labelled(40)) == 40
