"""Finished steps of training, kept under a name that says what went into them."""

from collections.abc import Callable
from pathlib import Path

import orjson
from filelock import FileLock
from pydantic import BaseModel

from rdvi.models.manifest import digest


def named(kind: str, *inputs: object) -> str:
    spelled = orjson.dumps(inputs, default=BaseModel.model_dump, option=orjson.OPT_SORT_KEYS)
    return f"{kind}-{digest(spelled.decode())}"


def once(result: Path, make: Callable[[Path, Path], object]) -> Path:
    """Unless `result` exists, call `make` with where to write it and where to keep checkpoints."""
    if not result.exists():
        result.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(result.with_suffix(".lock")):
            if not result.exists():
                partial = result.with_name(f"partial-{result.name}")
                checkpoint = result.with_suffix(".checkpoint")
                make(partial, checkpoint)
                partial.replace(result)
                checkpoint.unlink(missing_ok=True)
    return result
