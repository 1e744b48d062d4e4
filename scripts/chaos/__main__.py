import json
import random
import shutil
import signal
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

import cyclopts
from confluent_kafka import Consumer, TopicPartition

from scripts.chaos.audit import audit, final_lag
from scripts.chaos.faults import CRASHES, Faults, schedule
from scripts.chaos.load import PARTITIONS, Load
from scripts.kafka import Kafka
from scripts.processes import run
from scripts.triton import Triton
from scripts.worker import RDVI, WorkerProcess, example_store
from streams.delivery import RECORDS_IN_FLIGHT

_RECOVERY_SECONDS = 30
_GIVE_UP_SECONDS = 120
_MUST_BE_ZERO = ("lost", "good_dead_lettered", "wrong", "duplicates_without_crash", "final_lag")
_EARLY_COMMIT = [sys.executable, "-m", "scripts.chaos.early_commit"]


def chaos(
    *,
    comments: int = 20_000,
    faults: int = 30,
    rate: float = 50,
    seed: int = 1,
    commit_early: bool = False,
) -> int:
    """Run workers under faults, and audit the topics. The last line is the result, as JSON.

    Parameters
    ----------
    comments
        The load goes on until it has sent this many, and the faults are over.
    rate
        Comments a second.
    commit_early
        Run broken workers through one crash, to see the audit fail.
    """
    chance = random.Random(seed)
    names = ["kill_worker_behind_frozen_triton"] if commit_early else schedule(faults, chance)
    folder = Path(tempfile.mkdtemp(prefix="rdvi-chaos-"))
    print(f"logs are in {folder}, and are kept if the run fails", flush=True)
    run(*RDVI, "prepare")
    with ExitStack() as stack:
        kafka, triton = stack.enter_context(Kafka(folder)), stack.enter_context(Triton(folder))
        kafka.create_topic("news", 4)
        kafka.create_topic("comments", PARTITIONS)
        flags = ("--broker", kafka.address, "--triton", triton.address)
        store, numbers = example_store(folder), count(1)

        def new_worker() -> WorkerProcess:
            log = folder / f"worker-{next(numbers)}.log"
            program = _EARLY_COMMIT if commit_early else RDVI
            return stack.enter_context(WorkerProcess(log, *flags, "--wiki", store, program=program))

        causes, load = Faults(kafka, triton, new_worker, chance), Load(kafka, rate, seed)
        result = _run(kafka, causes, load, names, comments)
    passed = (
        not any(result[name] for name in _MUST_BE_ZERO)
        and result["max_recovery_s"] <= _RECOVERY_SECONDS
        and result["max_duplicates_per_crash"] <= 2 * RECORDS_IN_FLIGHT
    )
    if passed:
        shutil.rmtree(folder)
    print(json.dumps({"passed": passed, **result}))
    return 0 if passed else 1


def _run(
    kafka: Kafka, causes: Faults, load: Load, names: list[str], comments: int
) -> dict[str, Any]:
    load.start()
    _seconds_to_flow(kafka, causes)
    crashes, recoveries = [], [0.0]
    for number, name in enumerate(names, 1):
        began = time.time()
        getattr(causes, name)()
        ended = time.time()
        recoveries.append(_seconds_to_flow(kafka, causes))
        if name in CRASHES:
            crashes.append((began, ended))
        print(f"{number:3} {name:16} {ended - began:5.1f} s, recovered in {recoveries[-1]:4.1f} s")
        sys.stdout.flush()
        # Nothing restarts a worker that died by itself, so this fails the run.
        for worker in causes.workers:
            worker.wait_until_ready()
        load.check()
    while load.sent < comments:
        time.sleep(0.5)
    load.stop()
    options = kafka.client_options()
    lag = final_lag(options, _GIVE_UP_SECONDS)
    timing = {"faults": len(names), "max_recovery_s": round(max(recoveries), 1), "final_lag": lag}
    return audit(options, crashes) | timing


def _seconds_to_flow(kafka: Kafka, causes: Faults) -> float:
    """Until every partition has had a label for a comment that was sent from now on.

    So a recovery includes working off the backlog.
    """
    start = time.time()
    waiting = set(range(PARTITIONS))
    with closing(
        Consumer(kafka.client_options(group_id="watch", enable_auto_commit=False))
    ) as labels:
        labels.assign([TopicPartition("irony-labels", partition, -1) for partition in waiting])
        while waiting and time.time() - start < _GIVE_UP_SECONDS:
            causes.revive_triton()
            if (message := labels.poll(0.2)) and not message.error():
                label = json.loads(message.value() or b"")
                if datetime.fromisoformat(label["created_at"]).timestamp() >= start:
                    waiting.discard(label["source"]["partition"])
        return time.time() - start


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(cyclopts.run(chaos))
