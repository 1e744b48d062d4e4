"""Attention in torch for packed blocks, each over its own tokens and its rows of memory.

The layout is worked out on the host, so the device never has to report a length.
"""

from collections.abc import Sequence
from functools import cache
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.attention.varlen import varlen_attn
from torch.nn.functional import scaled_dot_product_attention

from rdvi.models.blocks import Indices, Packed

# Keys and values of earlier blocks: two planes for each layer, with a row for each token.
Memory = Tensor | Sequence[Tensor]
# How many blocks, and the length to which they are padded.
Shape = tuple[int, int]

# A CPU pays for padding, and a GPU for each call.
_PADDED_TOGETHER_ON_A_CPU = 4


def to_device(arrays: Sequence[Indices], device: torch.device) -> list[Tensor]:
    """In one copy, from pinned memory on a GPU, so that the host does not wait for the device."""
    joined = torch.from_numpy(np.concatenate([each.ravel() for each in arrays], dtype=np.int64))
    if device.type == "cuda":
        joined = joined.pin_memory().to(device, non_blocking=True)
    parts = joined.split([each.size for each in arrays])
    return [part.view(each.shape) for part, each in zip(parts, arrays, strict=True)]


@cache
def _has_flash_attention(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)


class PackedAttention:
    """One fused call for all blocks. Only a device without FlashAttention pads them."""

    def __init__(
        self, packed: Packed, memory: Memory | None, heads: int, device: torch.device
    ) -> None:
        self._memory = memory if len(packed.memory_rows) else None
        self._heads = heads
        self._flash = _has_flash_attention(device)
        key_bounds = packed.bounds + packed.memory_bounds
        # The remembered rows of all blocks are put before the fresh ones, and then sorted by block.
        blocks = np.arange(len(packed.reads))
        owners = [np.repeat(blocks, np.diff(b)) for b in (packed.memory_bounds, packed.bounds)]
        order = np.argsort(np.concatenate(owners), kind="stable")
        if self._flash:
            layout = [packed.bounds, packed.read_bounds, key_bounds]
            self._longest = [int(np.diff(bounds).max()) for bounds in layout]
        else:
            size = _PADDED_TOGETHER_ON_A_CPU if device.type == "cpu" else len(blocks)
            by_cost = np.argsort(np.diff(packed.bounds) * np.diff(key_bounds), kind="stable")
            groups = np.split(by_cost, range(size, len(blocks), size))
            own, is_own, own_shapes = _padded(packed.bounds, groups)
            slots, visible, self._key_shapes = _padded(key_bounds, groups)
            self._query_shapes = own_shapes, [(len(group), 1) for group in groups]
            unpad = np.flatnonzero(is_own)[np.argsort(own[is_own])]
            order = order[slots]
            layout = [own, by_cost, unpad, np.argsort(by_cost), visible.astype(np.int64)]
        self._rows, self._order, *rest = to_device([packed.memory_rows, order, *layout], device)
        self._layout = [each.int() for each in rest] if self._flash else rest

    def __call__(
        self, layer: int, queries: Tensor, keys: Tensor, values: Tensor, only_reads: bool
    ) -> Tensor:
        keys, values = self._seen(keys, 2 * layer), self._seen(values, 2 * layer + 1)
        attend = self._unpadded if self._flash else self._with_padding
        queries, keys, values = (x.unflatten(1, (self._heads, -1)) for x in (queries, keys, values))
        return attend(queries, keys, values, only_reads).flatten(1)

    def _seen(self, fresh: Tensor, plane: int) -> Tensor:
        if self._memory is None:
            return fresh if self._flash else fresh.index_select(0, self._order)
        remembered = self._memory[plane].index_select(0, self._rows)
        return torch.cat([remembered.to(fresh.dtype), fresh]).index_select(0, self._order)

    def _unpadded(self, queries: Tensor, keys: Tensor, values: Tensor, only_reads: bool) -> Tensor:
        bounds = self._layout[only_reads], self._layout[2]
        longest = self._longest[only_reads], self._longest[2]
        return cast("Tensor", varlen_attn(queries, keys, values, *bounds, *longest))

    def _with_padding(
        self, queries: Tensor, keys: Tensor, values: Tensor, only_reads: bool
    ) -> Tensor:
        pad, unpad, visible = (
            self._layout[only_reads],
            self._layout[2 + only_reads],
            self._layout[4],
        )
        # A CPU's kernel is twice as slow in bfloat16, most of all for gradients.
        dtype = torch.float32 if queries.is_cpu else queries.dtype
        groups = zip(
            _grouped(queries.index_select(0, pad).to(dtype), self._query_shapes[only_reads]),
            _grouped(keys.to(dtype), self._key_shapes),
            _grouped(values.to(dtype), self._key_shapes),
            _grouped(visible.bool()[:, None], self._key_shapes),
            strict=True,
        )
        with torch.autocast("cpu", enabled=False):
            attended = [
                scaled_dot_product_attention(q, k, v, seen[:, :, None])
                .transpose(1, 2)
                .flatten(0, 1)
                for q, k, v, seen in groups
            ]
        return torch.cat(attended).to(queries.dtype).index_select(0, unpad)


def _grouped(rows: Tensor, shapes: Sequence[Shape]) -> list[Tensor]:
    """For each group: blocks, heads, tokens, and whatever else the rows have."""
    parts = rows.split([blocks * length for blocks, length in shapes])
    return [part.unflatten(0, s).transpose(1, 2) for part, s in zip(parts, shapes, strict=True)]


def _padded(
    bounds: Indices, groups: Sequence[Indices]
) -> tuple[Indices, NDArray[np.bool_], list[Shape]]:
    """Indices that give each group's blocks one length, which of them are real, and the shapes."""
    shapes = [(len(group), int(np.diff(bounds)[group].max())) for group in groups]
    rows = [bounds[g, None] + np.arange(n) for g, (_, n) in zip(groups, shapes, strict=True)]
    real = [row < bounds[group + 1, None] for row, group in zip(rows, groups, strict=True)]
    is_real = np.concatenate(real, axis=None)
    return np.where(is_real, np.concatenate(rows, axis=None), 0), is_real, shapes
