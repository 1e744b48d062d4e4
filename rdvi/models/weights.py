"""A network's full weights: the base model's, merged with a bundle's adapter, without torch."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import load_file

from rdvi.errors import SetupError
from rdvi.models.bundle import Bundle, Role, verify

BASE_FILES = ("config.json", "tokenizer.json", "model.safetensors")


def fetch_base(name: str) -> Path:
    """The folder of a base model, given as a local folder or by its name on Hugging Face."""
    if Path(name).is_dir():
        return Path(name)
    try:
        return Path(snapshot_download(name, allow_patterns=list(BASE_FILES)))
    except Exception as error:  # The hub's client lets its HTTP library's errors through.
        raise SetupError(
            f"Could not get the base model {name} from Hugging Face ({error}). Without a "
            f"connection, put {', '.join(BASE_FILES)} in a folder "
            "and run `rdvi prepare --base DIR`."
        ) from error


def verified_base(bundle: Bundle, copy: Path | None = None) -> Path:
    base = bundle.manifest.base
    folder = copy or fetch_base(base.name)
    verify(
        folder, base.sha256, f"{bundle.name} needs the exact {base.name} that it was trained on."
    )
    return folder


def merged_weights(
    bundle: Bundle, role: Role, base: Path, names: Iterable[str]
) -> dict[str, NDArray[np.float32]]:
    """Each weight is the adapter's own, or the base model's plus the adapter's LoRA product."""
    adapter = {
        name: tensor.astype(np.float32)
        for name, tensor in load_file(bundle.folder / f"{role}.safetensors").items()
    }
    layers = bundle.adapter(role).layers
    weights = {}
    with safe_open(base / "model.safetensors", "np") as pretrained:
        keys = {_current_name(key): key for key in pretrained.keys()}  # noqa: SIM118
        for name in names:
            if name in adapter:
                weights[name] = adapter[name]
                continue
            source = re.sub(r"(?<=\.layer\.)\d+", lambda kept: str(layers[int(kept[0])]), name)
            weights[name] = pretrained.get_tensor(keys[_current_name(source)]).astype(np.float32)
            if f"{name}.lora_A" in adapter:
                weights[name] += adapter[f"{name}.lora_B"] @ adapter[f"{name}.lora_A"]
    return weights


def _current_name(key: str) -> str:
    """The original BERT checkpoints still use TensorFlow's names for layer norms."""
    return key.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias")
