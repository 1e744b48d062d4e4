"""Which of a network's weights are trained, and the adapter in which they are kept."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import torch
from numpy.typing import NDArray
from peft import LoraConfig, inject_adapter_in_model
from torch import nn

from rdvi.errors import SetupError
from rdvi.models.network import Network
from rdvi.models.weights import Tensors

_LORA_SCALE = 2


def check_layers(base: Path, layers: Sequence[int]) -> None:
    depth = orjson.loads((base / "config.json").read_bytes())["num_hidden_layers"]
    if not all(0 <= index < depth for index in layers) or len(set(layers)) < len(layers):
        raise SetupError(f"Layers must be distinct and from 0 to {depth - 1}, not {list(layers)}.")


def add_lora(model: nn.Module, rank: int, *, unless: Sequence[str] = ()) -> None:
    """Train only LoRA matrices, biases, layer norms, and the weights named in `unless`."""
    linear = [
        name
        for name, module in model.named_modules()
        if isinstance(module, nn.Linear) and f"{name}.weight" not in unless
    ]
    config = LoraConfig(r=rank, lora_alpha=_LORA_SCALE * rank, target_modules=linear)
    inject_adapter_in_model(config, model)
    for name, weight in model.named_parameters():
        weight.requires_grad |= "LayerNorm" in name or name.endswith(".bias") or name in unless


def trainable(base: Path, layers: Sequence[int], adapter: Tensors, rank: int | None) -> Network:
    """A detector that goes on from `adapter`. Without a rank, every weight is trained."""
    check_layers(base, layers)
    plain = {name: tensor for name, tensor in adapter.items() if ".lora_" not in name}
    network = Network.load("detector", base, layers, plain)
    if rank:
        add_lora(network, rank, unless=list(plain))
    for name, (weight, scale) in _trained(network).items():
        if ".lora_" in name and name in adapter:
            weight.data = torch.from_numpy(adapter[name].astype(np.float32)) / scale
    return network


def rank_of(adapter: Tensors) -> int | None:
    return next((len(each) for name, each in adapter.items() if name.endswith(".lora_A")), None)


def adapter_of(network: Network, start: Tensors | None = None) -> dict[str, NDArray[Any]]:
    """What has been trained, beside whatever else the adapter held at the `start`."""
    trained = {
        name: (weight.detach() * scale).half().cpu().numpy()
        for name, (weight, scale) in _trained(network).items()
    }
    return {**(start or {}), **trained}


def halfway(before: Tensors, after: Tensors) -> Tensors:
    """The mean of two states of one adapter. Its lists of kept units are the same in both."""
    return {
        name: np.mean([tensor, after[name]], axis=0, dtype=float).astype(tensor.dtype)
        for name, tensor in before.items()
    }


def _trained(network: Network) -> dict[str, tuple[nn.Parameter, int]]:
    """By the names under which `merged_weights` reads them, with the factor that LoRA applies."""
    found = {}
    for name, weight in network.named_parameters():
        if weight.requires_grad:
            stored = name.replace(".base_layer.", ".").removesuffix(".default.weight")
            scale = _LORA_SCALE if ".lora_B." in name else 1
            found[stored.replace(".lora_", ".weight.lora_")] = weight, scale
    return found
