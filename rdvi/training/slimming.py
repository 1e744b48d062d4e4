"""Choosing the attention heads and feed-forward neurons that a trained detector needs most."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rdvi.errors import SetupError
from rdvi.models.network import Network
from rdvi.training import loop
from rdvi.training.presets import Recipe

# Units go in rounds, since two that stand in for each other both look spare.
_ROUNDS = 4


def choose_units(
    network: Network,
    recipe: Recipe,
    batches: Sequence[loop.Batch],
    loss_of: Callable[[loop.Batch], Tensor],
) -> dict[str, NDArray[np.int16]]:
    """Each unit gets a gate, and counts by how much the loss would move if that were shut."""
    head_size = network.width // network.heads
    gated: list[tuple[str, Tensor, int, int]] = []
    for index, layer in enumerate(network.bert.encoder.layer):
        for name, reader, keep, size in (
            ("kept_channels", layer.attention.output.dense, recipe.heads, head_size),
            ("kept_neurons", layer.output.dense, recipe.neurons, 1),
        ):
            if keep:
                gate = torch.ones(reader.in_features // size, device=loop.device())
                if keep > len(gate):
                    raise SetupError(f"A layer cannot keep {keep} of its {len(gate)} units.")
                reader.register_forward_pre_hook(partial(_gate, gate.requires_grad_(), size))
                gated.append((f"bert.encoder.layer.{index}.{name}", gate, keep, size))
    gates = [gate for _, gate, _, _ in gated]
    network.eval()
    for done in range(1, _ROUNDS + 1):
        worth = [torch.zeros_like(gate) for gate in gates]
        for batch in batches[done - 1 :: _ROUNDS] or batches:
            with loop.precision(network):
                loss = loss_of(batch)
            for total, slope in zip(worth, torch.autograd.grad(loss, gates), strict=True):
                total += slope.abs()
        for (_, gate, keep, _), total in zip(gated, worth, strict=True):
            left = round(len(gate) * (keep / len(gate)) ** (done / _ROUNDS))
            gate.data[total.masked_fill(gate == 0, -1).argsort(descending=True)[left:]] = 0
    return {
        name: np.flatnonzero(gate.detach().cpu().repeat_interleave(size)).astype(np.int16)
        for name, gate, _, size in gated
    }


def _gate(gate: Tensor, size: int, _: Any, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0] * gate.repeat_interleave(size).to(inputs[0].dtype)
