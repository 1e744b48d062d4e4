"""NVIDIA's Triton server on loopback, from their wheel, in an environment of its own."""

import os
import platform
import shutil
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

_WHEEL = "nvidia-pytriton==0.7.0"
_PYTHON = sysconfig.get_python_version()
_REPOSITORY = ROOT / "model_repo"


def fetch() -> tuple[Path, Path]:
    """The environment, and the server inside it."""
    if platform.system() != "Linux":
        raise MissingPackageError("Triton's server runs only on Linux")
    if not any(Path(sysconfig.get_config_var("LIBDIR")).rglob(f"libpython{_PYTHON}.so.1.0")):
        raise MissingPackageError(f"Triton needs the system package libpython{_PYTHON}")
    requirements = (_REPOSITORY / "requirements.txt").read_text()
    pins = [
        line for line in (ROOT / "constraints.txt").read_text().split("\n") if "numpy" not in line
    ]
    env = DOWNLOADS / f"triton-{digest(_WHEEL, _PYTHON, requirements, str(ROOT), *pins)}"
    packages = env / f"lib/python{_PYTHON}/site-packages"
    home = packages / "pytriton/tritonserver"
    stub = home / "backends/python/triton_python_backend_stub"
    if not (finished := env / "finished").exists():
        run(sys.executable, "-m", "venv", "--clear", env)
        (env / "constraints.txt").write_text("\n".join(pins))
        install = [env / "bin/pip", "install", "--no-compile", "-c", env / "constraints.txt"]
        run(*install, "-r", _REPOSITORY / "requirements.txt")
        run(*install, "--no-deps", _WHEEL)
        (packages / "rdvi.pth").write_text(f"{ROOT}\n")
        if not (built := home / "python_backend_stubs" / _PYTHON / stub.name).exists():
            raise MissingPackageError(f"Triton's wheel has no backend for Python {_PYTHON}")
        shutil.copyfile(built, stub)
        stub.chmod(0o755)
        finished.touch()
    return env, home


class Triton(Server):
    def __init__(
        self,
        folder: Path,
        *flags: object,
        env: Mapping[str, str] | None = None,
        repository: Path = _REPOSITORY,
    ) -> None:
        environment, home = fetch()
        self.port, self.http_port = free_port(), free_port()
        self.address = f"{LOOPBACK}:{self.port}"
        self._shared_memory = f"rdvi-{uuid.uuid4().hex}"
        command = [
            home / "bin/tritonserver",
            f"--model-repository={repository}",
            f"--backend-directory={home / 'backends'}",
            f"--backend-config=python,shm-region-prefix-name={self._shared_memory}",
            f"--grpc-address={LOOPBACK}",
            f"--grpc-port={self.port}",
            f"--http-address={LOOPBACK}",
            f"--http-port={self.http_port}",
            "--allow-metrics=false",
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
