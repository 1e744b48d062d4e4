"""NVIDIA's Triton server on loopback, from their wheel, in an environment of its own."""

import os
import platform
import sys
import sysconfig
import uuid
from collections.abc import Mapping
from pathlib import Path

from rdvi.models.manifest import digest
from scripts.processes import (
    DOWNLOADS,
    LOOPBACK,
    ROOT,
    MissingPackageError,
    Server,
    free_port,
    http_get,
    run,
)

_INSTALL = ROOT / "deploy/image/install-triton.sh"
_PYTHON = sysconfig.get_python_version()
_REPOSITORY = ROOT / "model_repo"


def fetch() -> tuple[Path, Path]:
    """The environment, and the server inside it."""
    if platform.system() != "Linux":
        raise MissingPackageError("Triton's server runs only on Linux")
    if not any(Path(sysconfig.get_config_var("LIBDIR")).rglob(f"libpython{_PYTHON}.so.1.0")):
        raise MissingPackageError(f"Triton needs the system package libpython{_PYTHON}")
    inputs = (_INSTALL, _REPOSITORY / "requirements.txt", ROOT / "constraints.txt")
    env = DOWNLOADS / f"triton-{digest(_PYTHON, str(ROOT), *(each.read_text() for each in inputs))}"
    if not (finished := env / "finished").exists():
        run(_INSTALL, ROOT, env, env=os.environ | {"PYTHON": sys.executable, "PIP_COMPILE": "0"})
        (env / f"lib/python{_PYTHON}/site-packages/rdvi.pth").write_text(f"{ROOT}\n")
        finished.touch()
    return env, env / "triton"


class Triton(Server):
    def __init__(
        self,
        folder: Path,
        *flags: object,
        env: Mapping[str, str] | None = None,
        repository: Path = _REPOSITORY,
        grpc_at: tuple[str, int] | None = None,
    ) -> None:
        environment, home = fetch()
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
            "LD_LIBRARY_PATH": sysconfig.get_config_var("LIBDIR"),
            # That environment has no torch.
            "CUDA_VISIBLE_DEVICES": "",
            **(env or {}),
        }
        super().__init__(command, folder / "triton.log", self._answers, variables)

    def kill(self) -> None:
        super().kill()
        for region in Path("/dev/shm").glob(f"{self._shared_memory}*"):
            region.unlink(missing_ok=True)

    def _answers(self) -> bool:
        return http_get(self.http_port, "/v2/health/ready")[0] == 200
