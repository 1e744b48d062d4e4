"""The programs that check `deploy/`, from conda-forge."""

import shutil
from pathlib import Path

from rdvi.models.manifest import digest
from scripts.processes import DOWNLOADS, MissingPackageError, run

_PACKAGES = (
    "docker-compose=5.5",
    "etcd",
    "kubernetes-client=1.34",
    "kubernetes-server=1.34",
    "kustomize=5.8",
    "shellcheck",
)


def tool(name: str) -> Path:
    folder = DOWNLOADS / f"tools-{digest(*_PACKAGES)}"
    if not (finished := folder / "finished").exists():
        if not shutil.which("micromamba"):
            raise MissingPackageError("micromamba is missing: it installs Kubernetes' programs")
        shutil.rmtree(folder, ignore_errors=True)
        channel = ("--override-channels", "--channel", "conda-forge")
        run("micromamba", "create", "--yes", "--prefix", folder, *channel, *_PACKAGES)
        finished.touch()
    return folder / "bin" / name
