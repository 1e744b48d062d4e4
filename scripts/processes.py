"""Starting a server, waiting for it, and leaving nothing of it behind."""

import os
import shutil
import signal
import socket
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from filelock import FileLock
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).parent.parent
# What has been fetched. git ignores it.
_DOWNLOADS = ROOT / ".stack"
LOOPBACK = "127.0.0.1"

_handed_out: set[int] = set()
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class MissingPackageError(Exception):
    """Names the system package that has to be installed."""


def require(program: str, package: str) -> None:
    if not shutil.which(program):
        raise MissingPackageError(f"{program} is missing: install the system package {package}")


def fetched(name: str, fill: Callable[[Path], None]) -> Path:
    """A folder that is filled once, however many processes want it at the same time."""
    folder = _DOWNLOADS / name
    with FileLock(_DOWNLOADS / f"{name}.lock"):
        if not (finished := folder / "finished").exists():
            shutil.rmtree(folder, ignore_errors=True)
            fill(folder)
            finished.touch()
    return folder


def is_free(port: int) -> bool:
    with socket.socket() as probe, suppress(OSError):
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind((LOOPBACK, port))
        return True
    return False


def free_port() -> int:
    """Below the range of outgoing connections, which could take the port during a restart."""
    first = 20_000 + os.getpid() % 100 * 100
    port = next(each for each in range(first, 32_000) if each not in _handed_out and is_free(each))
    _handed_out.add(port)
    return port


def http_get(port: int, path: str) -> tuple[int, str]:
    """The status is 0 if nothing answers."""
    try:
        with _direct.open(f"http://{LOOPBACK}:{port}{path}", timeout=5) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return 0, ""


def metric_total(page: str, metric: str, **labels: str) -> float:
    families = text_string_to_metric_families(page)
    samples = (each for family in families for each in family.samples if each.name == metric)
    return sum(each.value for each in samples if labels.items() <= each.labels.items())


def run(*command: object, env: Mapping[str, str] | None = None) -> None:
    """Quietly, unless it fails."""
    done = subprocess.run([*map(str, command)], cwd=ROOT, env=env, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")


class Server:
    def __init__(
        self,
        command: Sequence[object],
        log: Path,
        is_ready: Callable[[], bool],
        env: Mapping[str, str] | None = None,
    ) -> None:
        # With setpriv the server dies even if this process is killed outright.
        tether = ["setpriv", "--pdeathsig", "KILL"] if shutil.which("setpriv") else []
        self._command = [*tether, *map(str, command)]
        self._env = {**os.environ, **(env or {})}
        self._is_ready = is_ready
        self.log = log

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_: object) -> None:
        self.kill()

    def launch(self) -> Self:
        with self.log.open("ab") as output:
            self.process = subprocess.Popen(
                self._command,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        return self

    def wait_until_ready(self, seconds: float = 180) -> Self:
        deadline = time.monotonic() + seconds
        while not self._is_ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                tail = self.log.read_text(errors="replace")[-3000:]
                raise RuntimeError(f"{self.log.stem} did not start:\n{tail}")
            time.sleep(0.1)
        return self

    def start(self) -> Self:
        return self.launch().wait_until_ready()

    def signal(self, number: int) -> None:
        """To the server and its children."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def terminate(self) -> int:
        self.process.terminate()
        return self.process.wait(60)

    def kill(self) -> None:
        if hasattr(self, "process"):
            self.signal(signal.SIGKILL)
            self.process.wait()
