"""One test's own topics on the shared broker, seen through a client that we did not write."""

import json
import subprocess
import time

from confluent_kafka import Producer

from scripts.chaos.audit import committed_lag, read_all
from scripts.worker import RDVI, WorkerProcess


def eventually(condition, seconds=40):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"not within {seconds} s"
        time.sleep(0.2)
    return result


def comments(count, first=0, **more):
    return [{"id": n, "text": f"真是太好了{n}", **more} for n in range(first, first + count)]


class Stream:
    def __init__(self, kafka, triton, store, folder, name, stack):
        self.kafka, self.group = kafka, name
        self.news, self.comments = f"{name}-news", f"{name}-comments"
        self.labels, self.dead = f"{name}-labels", f"{name}-dead"
        self.stories, self.retry = f"{name}-stories", f"{name}-retry"
        self._folder, self._stack = folder, stack
        self._producer = Producer(kafka.client_options(message_max_bytes=2**23))
        self._workers = 0
        self.env = {
            "RDVI_BROKER": kafka.address,
            "RDVI_TRITON": triton.address,
            "RDVI_WIKI": str(store),
            "RDVI_GROUP": name,
            "RDVI_NEWS_TOPIC": self.news,
            "RDVI_COMMENTS_TOPIC": self.comments,
            "RDVI_LABELS_TOPIC": self.labels,
            "RDVI_DEAD_LETTERS_TOPIC": self.dead,
        }

    def create_inputs(self, news=1, comments=1, **config):
        self.kafka.create_topic(self.news, news)
        self.kafka.create_topic(self.comments, comments, **config)

    def launch(self, *flags, **options):
        self._workers += 1
        log = self._folder / f"worker-{self._workers}.log"
        worker = WorkerProcess(log, *flags, env=self.env, **options)
        self._stack.callback(worker.kill)
        return worker.launch()

    def worker(self, *flags, **options):
        return self.launch(*flags, **options).wait_until_ready(60)

    def replay(self, *flags):
        done = subprocess.run([*RDVI, "replay", *flags], env=self.env, capture_output=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def send(self, topic, events, producer=None, **options):
        producer = producer or self._producer
        for event in events:
            value = json.dumps(event).encode() if isinstance(event, dict) else event
            producer.produce(topic, value, **options)
        assert producer.flush(30) == 0

    def transactional(self):
        producer = Producer(self.kafka.client_options(transactional_id=self.group))
        producer.init_transactions(30)
        return producer

    def messages(self, topic):
        """All that it holds now."""
        eventually(lambda: self.partitions(topic))
        return list(read_all(self.kafka.client_options(fetch_wait_max_ms=20), topic))

    def read(self, topic, count, seconds=40):
        """Exactly this many events."""
        eventually(lambda: len(self.messages(topic)) >= count, seconds)
        events = [json.loads(message.value()) for message in self.messages(topic)]
        assert len(events) == count
        return events

    def labelled(self, count, seconds=40):
        return {label["comment_id"]: label for label in self.read(self.labels, count, seconds)}

    def partitions(self, topic):
        with self.kafka.admin() as admin:
            about = admin.list_topics(timeout=10).topics.get(topic)
        return list(about.partitions) if about else []

    def lag(self, topic=None):
        return committed_lag(self.kafka.client_options(), [topic or self.comments], self.group)
