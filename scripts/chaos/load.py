"""A steady feed as awkward as a real one: every codec, transactions, tombstones and junk."""

import json
import random
import threading
import time
from contextlib import suppress
from itertools import count

from confluent_kafka import KafkaException, Producer

from scripts.kafka import Kafka
from scripts.worker import example_values

PARTITIONS = 6

_CODECS = ("none", "gzip", "snappy", "lz4", "zstd")
_BAD = (None, b"{broken", b"\xff\xfe", b'{"id": 1}', b'{"id": 1, "text": " "}', b"[" * 500)
_TICK_SECONDS = 0.1
_STORY_SECONDS = 2
_TIMEOUT_SECONDS = 120


class Load:
    def __init__(self, kafka: Kafka, rate: float, seed: int) -> None:
        self.sent = 0
        self._rate = rate
        self._chance = random.Random(seed)
        self._texts = example_values("comments", "text")
        self._titles = example_values("news", "title")
        self._ids = count()
        self._stories = 0
        self._plain = [
            Producer(kafka.client_options(compression_type=codec, enable_idempotence=True))
            for codec in _CODECS
        ]
        self._transactional = Producer(kafka.client_options(transactional_id="chaos"))
        self._stopping = threading.Event()
        self._threads = [
            threading.Thread(target=each, daemon=True) for each in (self._steady, self._transact)
        ]

    def start(self) -> None:
        self._transactional.init_transactions(_TIMEOUT_SECONDS)
        for thread in self._threads:
            thread.start()

    def check(self) -> None:
        if not all(thread.is_alive() for thread in self._threads):
            raise RuntimeError("The load has stopped.")

    def stop(self) -> None:
        self.check()
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        self._publish_story()
        for producer in self._plain:
            producer.flush(_TIMEOUT_SECONDS)

    def _steady(self) -> None:
        started = time.monotonic()
        while not self._stopping.wait(_TICK_SECONDS):
            elapsed = time.monotonic() - started
            while self._stories < elapsed / _STORY_SECONDS:
                self._publish_story()
            while self.sent < elapsed * self._rate:
                self._send(self._chance.choice(self._plain))
                self.sent += 1
            for producer in self._plain:
                producer.poll(0)

    def _publish_story(self) -> None:
        story = {"id": f"n{self._stories}", "title": self._chance.choice(self._titles)}
        self._chance.choice(self._plain).produce("news", json.dumps(story).encode())
        self._stories += 1

    def _transact(self) -> None:
        """Their comments come on top of the rate. A third of the transactions abort."""
        producer = self._transactional
        while not self._stopping.wait(1):
            producer.begin_transaction()
            for _ in range(5):
                self._send(producer)
            producer.flush(_TIMEOUT_SECONDS)
            if self._chance.random() > 1 / 3:
                with suppress(KafkaException):
                    producer.commit_transaction(_TIMEOUT_SECONDS)
                    continue
            producer.abort_transaction(_TIMEOUT_SECONDS)

    def _send(self, producer: Producer) -> None:
        chance, number = self._chance, next(self._ids)
        # Most name a story that is out, some the next one, and a few one that never comes.
        ahead = chance.choices([-3, -1, 0, 10**6], [45, 45, 9.5, 0.5])[0]
        comment = {
            "id": 2**60 + number,
            "text": f"{chance.choice(self._texts)}{number}",
            "news_id": f"n{max(self._stories + ahead, 0)}",
        }
        value = chance.choice(_BAD) if chance.random() < 0.01 else json.dumps(comment).encode()
        producer.produce("comments", value, str(number), partition=chance.randrange(PARTITIONS))
