"""Merging and quantizing a bundle's networks, once, into a cache that later runs load from."""

import os
import shutil
import tempfile
from pathlib import Path

import orjson
import structlog
from filelock import FileLock
from platformdirs import user_cache_path

from rdvi.errors import SetupError
from rdvi.models.blocks import Packed
from rdvi.models.bundle import Bundle, Role, checksums, verify
from rdvi.models.weights import merged_weights, verified_base

# Part of each prepared folder's name. Raise it when `kernels` changes what it produces.
_KERNELS_VERSION = 1
_FILES = ("model.onnx", "model.data", "config.json", "tokenizer.json")

log = structlog.get_logger()


def cache_folder() -> Path:
    return Path(os.environ.get("RDVI_CACHE") or user_cache_path("rdvi"))


def prepare(bundle: Bundle, role: Role, *, base: Path | None = None) -> Path:
    """The folder of a network that is ready to run. `base` is a local copy of the base model."""
    folder = cache_folder() / "models" / f"{role}-{bundle.version(role)}-{_KERNELS_VERSION}"
    remedy = f"Delete {folder} and run `rdvi prepare`."
    try:
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{folder}.lock"):
                if not folder.exists():
                    _build(bundle, role, base, folder)
        verify(folder, orjson.loads((folder / "sha256.json").read_bytes()), remedy)
    except (FileNotFoundError, orjson.JSONDecodeError) as error:
        raise SetupError(f"The prepared {role} is damaged: {error}. {remedy}") from error
    except OSError as error:
        raise SetupError(f"Could not prepare the {role}: {error}. See RDVI_CACHE.") from error
    return folder


def _build(bundle: Bundle, role: Role, base_copy: Path | None, folder: Path) -> None:
    import onnx

    from rdvi.models.kernels import compile_for_cpu

    log.info("preparing_model", role=role, base=bundle.manifest.base.name)
    base = verified_base(bundle, base_copy)
    model = onnx.load(bundle.folder / f"{role}.onnx")
    names = [
        value.name
        for value in model.graph.input
        if value.name not in Packed._fields and not value.name.startswith("memory_")
    ]
    weights = merged_weights(base, bundle.adapter(role).layers, bundle.tensors(role), names)
    compiled = compile_for_cpu(model, weights)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        staged = Path(scratch) / "staged"
        staged.mkdir()
        onnx.save(
            compiled, staged / "model.onnx", save_as_external_data=True, location="model.data"
        )
        for name in ("config.json", "tokenizer.json"):
            shutil.copyfile(base / name, staged / name)
        (staged / "sha256.json").write_bytes(orjson.dumps(checksums(staged, _FILES)))
        staged.rename(folder)
