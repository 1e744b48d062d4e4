"""A worker on real Kafka and Triton: rate, latency, memory in an outage, and time to ready."""

import random
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from confluent_kafka import Consumer, Producer, TopicPartition

from benchmarks.brokered import broker, drain, labels_a_second, send
from benchmarks.feeds import DATA, real_texts, write
from benchmarks.labelling import cpu_seconds, megabytes, report, run, sample_store, time_labelling
from rdvi.settings import WikiSettings
from rdvi.stories import Story
from scripts.kafka import Kafka
from scripts.triton import Triton
from scripts.worker import WorkerProcess

_OUTAGE_SECONDS = 20
_IDLE_SECONDS = 10
_BACKLOG = 200_000


def measure(
    *,
    data: Path = DATA,
    lang: str = "zh",
    comments: int = 3000,
    stories: int = 1_000_000,
    store: Path | None = None,
) -> None:
    """The broker, Triton, the worker and the load share this machine's cores.

    Parameters
    ----------
    stories
        How many a worker has to load at its second start. 0 leaves that and the outage out.
    store
        The default is one of the sample pages.
    """
    store = store or sample_store(data, lang)
    texts, headlines = real_texts(data, lang, 0)
    headlines = headlines[: comments // 100]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        # Other comments on the same stories follow, for the latency.
        more = write(texts[: 2 * comments], headlines, folder).comments.read_bytes().splitlines()
        lines, feed = more[:comments], write(texts[:comments], headlines, folder)
        file_seconds, _ = time_labelling(feed, WikiSettings(wiki=(str(store),)), lang)
        env = {"RDVI_LANG": lang}
        kafka, triton = broker(folder, stack), stack.enter_context(Triton(folder, env=env))
        flags = ("--broker", kafka.address, "--triton", triton.address, "--wiki", store)
        worker = WorkerProcess(folder / "worker.log", *flags, env=env)
        stack.callback(worker.kill)
        result = {"ready_s": _seconds_to_ready(worker), "ready_mb": megabytes(worker.process.pid)}

        send(kafka, "news", feed.news.read_bytes().splitlines())
        drain(kafka, "news")
        start = time.time()
        send(kafka, "comments", lines)
        drain(kafka, "comments")
        result["kafka_per_s"] = rate = labels_a_second(kafka, start)
        result["file_per_s"] = comments / file_seconds
        result["kafka_of_file"] = rate / result["file_per_s"]
        chance = random.Random(0)
        gaps = {"even": lambda: 2 / rate, "random": lambda: chance.expovariate(rate / 2)}
        for half, (name, gap) in enumerate(gaps.items()):
            delays = _open_loop(kafka, more[comments + half :: 2], gap)
            for share, quantile in (("median", 0.5), ("p99", 0.99)):
                result[f"{name}_arrivals_{share}_ms"] = 1000 * float(np.quantile(delays, quantile))
        result["triton_mb"] = sum(map(megabytes, triton.pids()))
        idlers = {"worker": [worker.process.pid], "triton": triton.pids()}
        before = {name: sum(map(cpu_seconds, pids)) for name, pids in idlers.items()}
        time.sleep(_IDLE_SECONDS)
        for name, pids in idlers.items():
            busy = sum(map(cpu_seconds, pids)) - before[name]
            result[f"idle_{name}_cores"] = busy / _IDLE_SECONDS

        if stories:
            result["before_outage_mb"] = megabytes(worker.process.pid)
            triton.signal(signal.SIGSTOP)
            send(kafka, "comments", (lines[number % comments] for number in range(_BACKLOG)))
            time.sleep(_OUTAGE_SECONDS)
            result["in_outage_mb"] = megabytes(worker.process.pid)
            worker.terminate()
            triton.kill()
            triton.start()
            kept = (
                Story(id=f"old-{n}", title=headlines[n % len(headlines)]) for n in range(stories)
            )
            send(kafka, "rdvi-stories", (story.model_dump_json().encode() for story in kept))
            result["ready_with_stories_s"] = _seconds_to_ready(worker)
            result["with_stories_mb"] = megabytes(worker.process.pid)
    report(**{name: round(float(value), 2) for name, value in result.items()})


def _open_loop(kafka: Kafka, lines: Sequence[bytes], gap: Callable[[], float]) -> list[float]:
    """A delay counts from when its comment was due, sent or not."""
    producer = Producer(kafka.client_options(linger_ms=0, socket_nagle_disable=True))
    options = kafka.client_options(group_id="bench", socket_nagle_disable=True)
    with closing(Consumer(options)) as consumer:
        producer.list_topics("comments", 30)
        partitions = [TopicPartition("irony-labels", index) for index in range(4)]
        for each in partitions:
            each.offset = consumer.get_watermark_offsets(each, 30)[1]
        consumer.assign(partitions)
        times = list(accumulate((gap() for _ in lines), initial=time.time() + 2))

        def produce() -> None:
            for number, (line, due) in enumerate(zip(lines, times, strict=False)):
                time.sleep(max(due - time.time(), 0))
                # The label carries this header back.
                producer.produce("comments", line, str(number), headers={"b3": str(due)})
            producer.flush()

        threading.Thread(target=produce).start()
        delays = []
        while (message := consumer.poll(4)) is not None:
            delays.append(time.time() - float(dict(message.headers() or ())["b3"] or ""))
    drain(kafka, "comments")
    if len(delays) < 0.98 * len(lines):
        raise RuntimeError(f"Only {len(delays)} of {len(lines)} labels came in time.")
    return delays


def _seconds_to_ready(worker: WorkerProcess) -> float:
    start = time.perf_counter()
    worker.start()
    return time.perf_counter() - start


if __name__ == "__main__":
    run(measure)
