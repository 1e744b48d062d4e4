"""What the benchmarks of a worker share: a broker with its input topics, and sending to them."""

import time
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from confluent_kafka import Producer

from scripts.chaos.audit import committed_lag, read_all
from scripts.kafka import Kafka


def broker(folder: Path, stack: ExitStack) -> Kafka:
    kafka = stack.enter_context(Kafka(folder))
    for topic in ("news", "comments"):
        kafka.create_topic(topic, 4)
    return kafka


def send(kafka: Kafka, topic: str, values: Iterable[bytes]) -> None:
    producer = Producer(kafka.client_options(queue_buffering_max_messages=0))
    for number, value in enumerate(values):
        producer.produce(topic, value, str(number))
    producer.flush()


def drain(kafka: Kafka, topic: str) -> None:
    while committed_lag(kafka.client_options(), [topic]):
        time.sleep(1)


def labels_a_second(kafka: Kafka, start: float) -> float:
    """From `start`, in Unix time, to the last label's timestamp."""
    written = [each.timestamp()[1] for each in read_all(kafka.client_options(), "irony-labels")]
    return len(written) / (max(written) / 1000 - start)
