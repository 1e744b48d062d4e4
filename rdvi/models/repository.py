"""Writing bundles into a Triton model repository."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

from rdvi.errors import SetupError
from rdvi.models.bundle import Bundle, Role

# Beside each model's `model.py`.
BUNDLES = "bundles"
_TEMPLATE = Path(__file__).parent.parent.parent / "model_repo"


def export(bundles: Iterable[Bundle], repository: Path) -> int:
    """Add a version to both models, and return its number. Older ones stay, to roll back to."""
    if repository.resolve() == _TEMPLATE.resolve():
        raise SetupError(f"{repository} is RDVI's own template. Export to another folder.")
    files = [(each, [*each.manifest.ranker.sha256, *each.detector.sha256]) for each in bundles]
    roles = get_args(Role)
    taken = [path.name for role in roles for path in repository.glob(f"{role}/*")]
    version = 1 + max(map(int, filter(str.isdecimal, taken)), default=0)
    for role in roles:
        model = repository / role
        model.mkdir(parents=True, exist_ok=True)
        # The operator may have tuned it.
        if not (model / "config.pbtxt").exists():
            shutil.copyfile(_TEMPLATE / role / "config.pbtxt", model / "config.pbtxt")
        # A server that polls the repository must not see half a version.
        with TemporaryDirectory(prefix=".", dir=model) as scratch:
            staged = Path(scratch) / "version"
            for bundle, names in files:
                folder = staged / BUNDLES / bundle.manifest.language
                folder.mkdir(parents=True)
                for name in (*names, "manifest.json"):
                    shutil.copyfile(bundle.folder / name, folder / name)
            shutil.copyfile(_TEMPLATE / role / "1/model.py", staged / "model.py")
            staged.rename(model / str(version))
    shutil.copyfile(_TEMPLATE / "requirements.txt", repository / "requirements.txt")
    return version
