"""A worker on real Kafka and Triton: its rate, its memory in an outage, and its time to ready."""

import json
import signal
import time
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import cyclopts
from confluent_kafka import Producer

from benchmarks.feeds import DATA, deal
from benchmarks.labelling import megabytes, sample_store, time_labelling
from rdvi.settings import WikiSettings
from rdvi.stories import Story
from scripts.chaos.audit import committed_lag, read_all
from scripts.kafka import Kafka
from scripts.triton import Triton
from scripts.worker import WorkerProcess

_OUTAGE_SECONDS = 20
_BACKLOG = 200_000


def measure(
    *, data: Path = DATA, comments: int = 3000, stories: int = 1_000_000, store: Path | None = None
) -> None:
    """The broker, Triton and the worker share this machine's cores.

    Parameters
    ----------
    store
        The default is one of the sample pages.
    """
    store = store or sample_store(data)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        feed = deal(data, "zh", comments, 100, 0, folder)
        file_seconds, _ = time_labelling(feed, WikiSettings(wiki=(str(store),)))
        kafka, triton = stack.enter_context(Kafka(folder)), stack.enter_context(Triton(folder))
        for topic in ("news", "comments"):
            kafka.create_topic(topic, 4)
        flags = ("--broker", kafka.address, "--triton", triton.address, "--wiki", store)
        worker = WorkerProcess(folder / "worker.log", *flags)
        stack.callback(worker.kill)
        result = {"ready_s": _seconds_to_ready(worker), "ready_mb": megabytes(worker.process.pid)}

        lines = feed.comments.read_bytes().splitlines()
        _send(kafka, "news", feed.news.read_bytes().splitlines())
        _drain(kafka, "news")
        start = time.time()
        _send(kafka, "comments", lines)
        _drain(kafka, "comments")
        written = [each.timestamp()[1] for each in read_all(kafka.client_options(), "irony-labels")]
        result["kafka_per_s"] = len(written) / (max(written) / 1000 - start)
        result["file_per_s"] = comments / file_seconds
        result["kafka_of_file"] = result["kafka_per_s"] / result["file_per_s"]

        result["before_outage_mb"] = megabytes(worker.process.pid)
        triton.signal(signal.SIGSTOP)
        _send(kafka, "comments", (lines[number % comments] for number in range(_BACKLOG)))
        time.sleep(_OUTAGE_SECONDS)
        result["in_outage_mb"] = megabytes(worker.process.pid)
        worker.terminate()
        triton.signal(signal.SIGCONT)

        titles = [title for _, title in feed.pairs]
        kept = (Story(id=f"old-{n}", title=titles[n % comments]) for n in range(stories))
        _send(kafka, "rdvi-stories", (story.model_dump_json().encode() for story in kept))
        result["ready_with_stories_s"] = _seconds_to_ready(worker)
        result["with_stories_mb"] = megabytes(worker.process.pid)
    print(json.dumps({name: round(value, 2) for name, value in result.items()}, indent=2))


def _seconds_to_ready(worker: WorkerProcess) -> float:
    start = time.perf_counter()
    worker.start()
    return time.perf_counter() - start


def _send(kafka: Kafka, topic: str, values: Iterable[bytes]) -> None:
    producer = Producer(kafka.client_options(queue_buffering_max_messages=0))
    for number, value in enumerate(values):
        producer.produce(topic, value, str(number))
    producer.flush()


def _drain(kafka: Kafka, topic: str) -> None:
    while committed_lag(kafka.client_options(), [topic]):
        time.sleep(1)


if __name__ == "__main__":
    cyclopts.run(measure)
