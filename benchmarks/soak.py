"""One worker with instant models: comments a second for each core, and memory over a long run."""

import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.brokered import broker, drain, labels_a_second, send
from benchmarks.feeds import DATA, real_texts, spliced, write
from benchmarks.labelling import cpu_seconds, megabytes, report, run, sample_store
from scripts.worker import WorkerProcess

_PARTS = 10


def measure(
    *, data: Path = DATA, lang: str = "zh", comments: int = 200_000, stories: int = 20_000
) -> None:
    """There are too few real texts, so each is spliced from two. No two are the same."""
    texts, headlines = real_texts(data, lang, 0)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        feed = write(spliced(texts, comments), spliced(headlines, stories), folder)
        kafka = broker(folder, stack)
        flags = ("--broker", kafka.address, "--wiki", sample_store(data, lang), "--lang", lang)
        program = [sys.executable, "-m", "benchmarks.instant"]
        worker = stack.enter_context(WorkerProcess(folder / "worker.log", *flags, program=program))
        send(kafka, "news", feed.news.read_bytes().splitlines())
        drain(kafka, "news")
        pid, lines = worker.process.pid, feed.comments.read_bytes().splitlines()
        start, before = time.time(), cpu_seconds(pid)
        send(kafka, "comments", lines)
        memory, done = [], 0.0
        while done < comments:
            time.sleep(0.5)
            done = worker.total("rdvi_labels_total") + worker.total("rdvi_dead_letters_total")
            memory.append(megabytes(pid))
        busy = cpu_seconds(pid) - before
        report(
            per_s=round(labels_a_second(kafka, start)),
            per_core_second=round(comments / busy),
            mb_by_tenth=[int(max(part, default=0)) for part in np.array_split(memory, _PARTS)],
            peak_mb=megabytes(pid, "VmHWM"),
        )


if __name__ == "__main__":
    run(measure)
