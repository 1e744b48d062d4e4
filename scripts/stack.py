"""`make stack`: Kafka, Triton and a worker until Ctrl-C. RDVI_* settings reach the worker."""

import os
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from rdvi.models.bundle import open_bundles
from scripts.kafka import Kafka
from scripts.processes import MissingPackageError, run
from scripts.triton import Triton
from scripts.worker import RDVI, WorkerProcess, example_store
from workers.settings import TopicSettings

_PORT = 9092
_PARTITIONS = 4


def serve(folder: Path, stack: ExitStack) -> None:
    print("starting Kafka, Triton and a worker; the first run fetches them", flush=True)
    run(*RDVI, "prepare")
    kafka, triton = Kafka(folder, int(os.environ.get("STACK_PORT", _PORT))), Triton(folder)
    for server in (kafka, triton):
        stack.callback(server.kill)
        server.launch()
    wiki = os.environ.get("RDVI_WIKI") or ",".join(
        str(example_store(folder, language)) for language in open_bundles()
    )
    for server in (kafka, triton):
        server.wait_until_ready()
    # Here the stack plays the platform that owns the input topics.
    for name in ("news_topic", "comments_topic"):
        topic = os.environ.get(f"RDVI_{name.upper()}") or getattr(TopicSettings, name)
        kafka.create_topic(topic, _PARTITIONS)
    worker = WorkerProcess(
        folder / "worker.log",
        *("--broker", kafka.address, "--triton", triton.address),
        env={"RDVI_WIKI": wiki},
        probe_port=int(os.environ.get("RDVI_PROBE_PORT") or 0),
    )
    stack.enter_context(worker)
    print(f"Kafka {kafka.address}, Triton {triton.address}, wiki {wiki}, logs in {folder}")
    print("stack ready", flush=True)
    with worker.log.open() as log:
        while not (ended := [s for s in (kafka, triton, worker) if s.process.poll() is not None]):
            print(log.read(), end="", file=sys.stderr, flush=True)
            time.sleep(0.2)
    raise RuntimeError(f"{ended[0].log.stem} stopped:\n{ended[0].log.read_text()[-3000:]}")


def _interrupt(*_: object) -> None:
    # A second signal must not cut the clean-up short.
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

if __name__ == "__main__":
    for each in _SIGNALS:
        signal.signal(each, _interrupt)
    try:
        with tempfile.TemporaryDirectory(prefix="rdvi-stack-") as scratch, ExitStack() as running:
            serve(Path(scratch), running)
    except KeyboardInterrupt:
        print("stack stopped")
    except (MissingPackageError, RuntimeError) as error:
        sys.exit(str(error))
