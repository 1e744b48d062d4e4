"""A network's full weights: the base model's, merged with a bundle's adapter, without torch."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from rdvi.errors import SetupError
from rdvi.models.bundle import Bundle, checksums, verify

BASE_FILES = ("config.json", "tokenizer.json", "model.safetensors")
# The masked-word head's bias, for every word of the vocabulary.
WORD_BIAS = "head.bias"
# What the checkpoints of BERT and RoBERTa call the network's weights.
_SPELLINGS = {
    r"^(bert\.|roberta\.)?(?=embeddings|encoder)": "bert.",
    r"^(cls\.predictions(\.transform)?|lm_head)\.": "head.",
    r"\.layer_norm\.": ".LayerNorm.",
    r"\.gamma$": ".weight",
    r"\.beta$": ".bias",
}
# An adapter may keep only some of a layer's heads and neurons: (weights, indices, axis).
_SLIMMED = (
    (re.compile(r"(.*\.\d+)\.attention\.self\..*(?<!lora_A)"), "kept_channels", 0),
    (re.compile(r"(.*\.\d+)\.attention\.output\.dense\.weight(\.lora_A)?"), "kept_channels", 1),
    (re.compile(r"(.*\.\d+)\.intermediate\..*(?<!lora_A)"), "kept_neurons", 0),
    (re.compile(r"(.*\.\d+)\.output\.dense\.weight(\.lora_A)?"), "kept_neurons", 1),
)

Tensors = Mapping[str, NDArray[Any]]


def fetch_base(name: str) -> Path:
    """The folder of a base model, given as a local folder or by its name on Hugging Face."""
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=list(BASE_FILES)))
    except Exception as error:  # The hub's client lets its HTTP library's errors through.
        raise SetupError(
            f"Could not get the base model {name} from Hugging Face ({error}). Without a "
            f"connection, put {', '.join(BASE_FILES)} in a folder "
            "and run `rdvi prepare --base DIR`. To do without its language, name the others "
            "with --lang."
        ) from error


def verified_base(bundle: Bundle, copy: Path | None = None) -> Path:
    base = bundle.manifest.base
    folder = copy or fetch_base(base.name)
    verify(
        folder, base.sha256, f"{bundle.name} needs the exact {base.name} that it was trained on."
    )
    return folder


def standing_on(folder: Path, bundles: Sequence[Bundle]) -> list[Bundle]:
    """The bundles whose base model the folder holds."""
    found = checksums(folder, (name for name in BASE_FILES if (folder / name).is_file()))
    if matching := [each for each in bundles if each.manifest.base.sha256 == found]:
        return matching
    names = " or ".join(sorted({each.manifest.base.name for each in bundles}))
    raise SetupError(f"{folder} does not hold {', '.join(BASE_FILES)} of exactly {names}.")


def merged_weights(
    base: Path, layers: Sequence[int], adapter: Tensors, names: Iterable[str]
) -> dict[str, NDArray[np.float32]]:
    """Each weight is the adapter's own, or the base model's plus the adapter's LoRA product."""
    weights = {}
    with safe_open(base / "model.safetensors", "np") as pretrained:
        keys = {_respelled(key): key for key in pretrained.keys()}  # noqa: SIM118
        for name in names:
            if name in adapter:
                weights[name] = adapter[name].astype(np.float32)
                continue
            source = re.sub(r"(?<=\.layer\.)\d+", lambda kept: str(layers[int(kept[0])]), name)
            if source not in keys:
                raise SetupError(f"The base model in {base} has no weight {source}.")
            weight = slimmed(name, pretrained.get_tensor(keys[source]), adapter).astype(np.float32)
            if f"{name}.lora_A" in adapter:
                up, down = (adapter[f"{name}.lora_{half}"].astype(np.float32) for half in "BA")
                weight += up @ down
            weights[name] = weight
    return weights


def slimmed(name: str, tensor: NDArray[Any], adapter: Tensors) -> NDArray[Any]:
    """What is left of a tensor of full width, with the units that the adapter keeps."""
    for pattern, indices, axis in _SLIMMED:
        if (layer := pattern.fullmatch(name)) and f"{layer[1]}.{indices}" in adapter:
            tensor = tensor.take(adapter[f"{layer[1]}.{indices}"], axis)
    return tensor


def _respelled(key: str) -> str:
    for theirs, ours in _SPELLINGS.items():
        key = re.sub(theirs, ours, key)
    return key
