"""The faults. Each method causes one, and returns when it has ended."""

import asyncio
import random
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager, suppress

from rdvi.errors import UnavailableError
from rdvi.models.triton import TritonModels
from rdvi.prompt import Question
from scripts.kafka import Kafka
from scripts.processes import Server
from scripts.triton import Triton
from scripts.worker import WorkerProcess
from workers.settings import TopicSettings

# After these, a batch may have been published and not committed.
CRASHES = ("kill_worker", "freeze_worker", "restart_broker")
GRACEFUL = ("stop_worker", "scale_up", "scale_down")
OUTAGES = ("kill_triton", "freeze_triton", "overload_triton", "refuse_produce")

_PAST_SESSION_TIMEOUT_SECONDS = 14
_OUTAGE_SECONDS = (3, 8)
_FLOOD_CALLS = 160
# More than the workers alone can cause.
_DEEP_QUEUE = 20


def schedule(length: int, chance: random.Random) -> list[str]:
    """Rounds in which each kind comes once."""
    kinds = [*CRASHES, *GRACEFUL, *OUTAGES]
    names: list[str] = []
    while len(names) < length:
        names += chance.sample(kinds, len(kinds))
    return names[:length]


class Faults:
    def __init__(
        self,
        kafka: Kafka,
        triton: Triton,
        new_worker: Callable[[], WorkerProcess],
        chance: random.Random,
    ) -> None:
        self._kafka = kafka
        self._triton = triton
        self._new_worker = new_worker
        self._chance = chance
        self.workers = [new_worker(), new_worker()]

    def revive_triton(self) -> None:
        """As a cluster would. Its Python backend aborts when a health check misses its second."""
        if self._triton.process.poll() is not None:
            print("Triton died by itself, and is restarted", flush=True)
            self.kill_triton()

    def kill_worker(self) -> None:
        victim = self._chance.choice(self.workers)
        victim.kill()
        victim.launch()

    def stop_worker(self) -> None:
        victim = self._chance.choice(self.workers)
        _stop_gracefully(victim)
        victim.start()

    def freeze_worker(self) -> None:
        with _frozen(self._chance.choice(self.workers)):
            time.sleep(_PAST_SESSION_TIMEOUT_SECONDS)

    def scale_up(self) -> None:
        self.workers.append(self._new_worker())

    def scale_down(self) -> None:
        if len(self.workers) == 2:
            self.scale_up()
        _stop_gracefully(self.workers.pop(self._chance.randrange(len(self.workers))))

    def restart_broker(self) -> None:
        self._chance.choice([self._kafka.kill, self._kafka.terminate])()
        self._kafka.start()

    def kill_triton(self) -> None:
        self._triton.kill()
        self._triton.start()

    def freeze_triton(self) -> None:
        with _frozen(self._triton):
            self._last_a_while()

    def overload_triton(self) -> None:
        """The workers' calls queue behind seconds of other work, which is then given up."""
        deepest = asyncio.run(_flood(self._triton, self._chance.uniform(*_OUTAGE_SECONDS)))
        if deepest < _DEEP_QUEUE and self._triton.process.poll() is None:
            raise RuntimeError(f"Triton was not overloaded: at most {deepest:.0f} calls waited.")

    def refuse_produce(self) -> None:
        labels = TopicSettings.labels_topic
        if self._chance.random() < 0.5:
            with self._kafka.denying("WRITE", labels):
                self._last_a_while()
        else:
            self._kafka.limit_record_size(labels, 100)
            self._last_a_while()
            self._kafka.limit_record_size(labels, 2**20)

    def kill_worker_behind_frozen_triton(self) -> None:
        """Each worker then holds comments that it cannot finish."""
        with _frozen(self._triton):
            self._last_a_while()
            self.kill_worker()

    def _last_a_while(self) -> None:
        time.sleep(self._chance.uniform(*_OUTAGE_SECONDS))


def _stop_gracefully(worker: WorkerProcess) -> None:
    if code := worker.terminate():
        raise RuntimeError(f"A worker exited with {code} on SIGTERM: see {worker.log}.")


@contextmanager
def _frozen(server: Server) -> Iterator[None]:
    """Its children run on. Triton would take a model's process for dead on waking, and abort."""
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


async def _flood(triton: Triton, seconds: float) -> float:
    """Returns the most calls that were seen waiting."""
    deepest = 0.0

    async def press(models: TritonModels) -> None:
        while True:
            with suppress(UnavailableError):
                await models.detect("zh", [Question("挤" * 100)] * 2)

    async def watch() -> None:
        nonlocal deepest
        while True:
            await asyncio.sleep(0.1)
            deepest = max(deepest, await asyncio.to_thread(triton.queued))

    with suppress(TimeoutError):
        async with aclosing(TritonModels(triton.address)) as models, asyncio.timeout(seconds):
            await asyncio.gather(watch(), *(press(models) for _ in range(_FLOOD_CALLS)))
    return deepest
