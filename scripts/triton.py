"""NVIDIA's Triton server on loopback, from their wheel, in an environment of its own."""

import os
import platform
import subprocess
import uuid
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from rdvi.models.manifest import digest
from scripts.processes import (
    LOOPBACK,
    ROOT,
    MissingPackageError,
    Server,
    fetched,
    free_port,
    http_get,
    metric_total,
    run,
)

_INSTALL = ROOT / "deploy/image/install-triton.sh"
# The backend needs numpy 1, which no later Python has.
_PYTHONS = ("3.12", "3.11")
_REPOSITORY = ROOT / "model_repo"


@cache
def _python() -> tuple[str, str]:
    """One that Triton's backend is built for, and the folder of its shared library."""
    ask = "import ensurepip, sysconfig; print(*sysconfig.get_config_vars('LIBDIR', 'INSTSONAME'))"
    folders = [*os.get_exec_path(), *os.defpath.split(os.pathsep)]
    for python in (Path(each, f"python{version}") for version in _PYTHONS for each in folders):
        with suppress(OSError, subprocess.CalledProcessError):
            # A version manager's shim chooses by folder, and the library has to match its choice.
            said = subprocess.check_output(
                [python, "-c", ask], cwd=ROOT, text=True, stderr=subprocess.DEVNULL
            )
            folder, library = said.strip().rsplit(maxsplit=1)
            if ".so" in library and any(Path(folder).rglob(library)):
                return str(python), folder
    raise MissingPackageError(
        f"Triton needs Python {' or '.join(_PYTHONS)} on the PATH, with its shared library: "
        "install the system packages python3.11-venv and libpython3.11"
    )


def fetch() -> Path:
    """The environment. The server is in its folder `triton`."""
    if platform.system() != "Linux":
        raise MissingPackageError("Triton's server runs only on Linux")
    python, _ = _python()
    inputs = (_INSTALL, _REPOSITORY / "requirements.txt", ROOT / "constraints.txt")

    def fill(env: Path) -> None:
        run(_INSTALL, ROOT, env, env=os.environ | {"PYTHON": python, "PIP_COMPILE": "0"})
        (next(env.glob("lib/*/site-packages")) / "rdvi.pth").write_text(f"{ROOT}\n")

    version = digest(python, str(ROOT), *(each.read_text() for each in inputs))
    return fetched(f"triton-{version}", fill)


class Triton(Server):
    def __init__(
        self,
        folder: Path,
        *flags: object,
        env: Mapping[str, str] | None = None,
        repository: Path = _REPOSITORY,
        grpc_at: tuple[str, int] | None = None,
    ) -> None:
        environment = fetch()
        home = environment / "triton"
        host, self.port = grpc_at or (LOOPBACK, free_port())
        self.http_port, self.metrics_port = free_port(), free_port()
        self.address = f"{host}:{self.port}"
        self._shared_memory = f"rdvi-{uuid.uuid4().hex}"
        command = [
            home / "bin/tritonserver",
            f"--model-repository={repository}",
            f"--backend-directory={home / 'backends'}",
            f"--backend-config=python,shm-region-prefix-name={self._shared_memory}",
            f"--grpc-address={host}",
            f"--grpc-port={self.port}",
            f"--http-address={LOOPBACK}",
            f"--http-port={self.http_port}",
            f"--metrics-address={LOOPBACK}",
            f"--metrics-port={self.metrics_port}",
            "--allow-gpu-metrics=false",
            "--disable-auto-complete-config",
            *flags,
        ]
        variables = {
            # PATH is what chooses the models' environment.
            "PATH": f"{environment / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "LD_LIBRARY_PATH": _python()[1],
            # That environment has no torch.
            "CUDA_VISIBLE_DEVICES": "",
            **(env or {}),
        }
        super().__init__(command, folder / "triton.log", self._answers, variables)

    def pids(self) -> list[int]:
        """The server's, and those of its models' processes."""
        threads = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        return [
            self.process.pid,
            *(int(pid) for each in threads for pid in each.read_text().split()),
        ]

    def queued(self) -> float:
        """The requests that wait for a model."""
        page = http_get(self.metrics_port, "/metrics")[1]
        return metric_total(page, "nv_inference_pending_request_count")

    def kill(self) -> None:
        super().kill()
        for region in Path("/dev/shm").glob(f"{self._shared_memory}*"):
            region.unlink(missing_ok=True)

    def _answers(self) -> bool:
        return http_get(self.http_port, "/v2/health/ready")[0] == 200
