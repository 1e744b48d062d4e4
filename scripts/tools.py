"""The programs that check `deploy/`, from conda-forge."""

import shutil
from pathlib import Path

from rdvi.models.manifest import digest
from scripts.processes import MissingPackageError, fetched, run

_PACKAGES = (
    "docker-compose=5.5",
    "etcd",
    "kubernetes-client=1.34",
    "kubernetes-server=1.34",
    "kustomize=5.8",
    "shellcheck",
)


def tool(name: str) -> Path:
    return fetched(f"tools-{digest(*_PACKAGES)}", _install) / "bin" / name


def _install(folder: Path) -> None:
    if not shutil.which("micromamba"):
        raise MissingPackageError("micromamba is missing: it installs Kubernetes' programs")
    channel = ("--override-channels", "--channel", "conda-forge")
    run("micromamba", "create", "--yes", "--prefix", folder, *channel, *_PACKAGES)
