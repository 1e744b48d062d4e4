"""The analysts' examples, on labels from a real worker."""

import json
import subprocess
import sys
from itertools import permutations

import duckdb

from scripts.worker import EXAMPLES, example_events


def example(name, *flags, **options):
    command = [sys.executable, EXAMPLES / name, *flags]
    return subprocess.check_output(command, text=True, timeout=60, **options)


def counted(labels, monkeypatch, folder):
    """(story, comments, ironic), on which the script and the query have to agree."""
    lines = "".join(json.dumps(label) + "\n" for label in labels)
    rows = [row.split(",") for row in example("share.py", input=lines).splitlines()[1:]]
    monkeypatch.chdir(folder)
    (folder / "labels.jsonl").write_text(lines)
    queried = duckdb.sql((EXAMPLES / "stories.sql").read_text()).fetchall()
    found = {(story, int(count), int(ironic)) for story, _, count, ironic, _ in rows}
    assert {(story or "", count, ironic) for story, count, ironic, *_ in queried} == found
    return found


def test_the_examples_read_the_label_topic_and_count_each_comment_once(
    stream, monkeypatch, tmp_path
):
    stream.create_inputs()
    stream.send(stream.news, example_events("news"))
    odd = {"id": "[/b]\x1b[2J", "text": "好", "news_id": "n4"}
    stream.send(stream.comments, [*example_events("comments"), odd])
    stream.worker()
    labels = stream.read(stream.labels, 9)
    ironic = sum(label["ironic"] for label in labels)
    flags = ("--broker", stream.kafka.address, "--topic", stream.labels, "--from-start")
    screen = example("watch.py", *flags, "--stop-after", "9")
    assert f"9 labels, {ironic} ironic" in screen
    assert "[/b][2J" in screen
    found = counted(labels * 2, monkeypatch, tmp_path)
    assert [sum(row[column] for row in found) for column in (1, 2)] == [9, ironic]


def test_an_edit_wins_in_whatever_order_the_labels_come(monkeypatch, tmp_path):
    def label(partition, offset, minute, ironic):
        source = {"topic": "comments", "partition": partition, "offset": offset}
        time = f"2027-01-06T08:{minute}:00Z"
        fields = {"comment_id": "c", "news_id": "n", "entities": [], "probability": 0.5}
        return fields | {"ironic": ironic, "source": source, "created_at": time, "labeled_at": time}

    versions = [label(0, 90, 10, False), label(1, 9, 30, False), label(1, 10, 20, True)]
    for order in permutations(versions):
        assert counted(order, monkeypatch, tmp_path) == {("n", 1, 1)}
