"""Attention in torch for packed blocks, each over its own tokens and its rows of memory.

The layout is worked out on the host, so the device never has to report a length.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.attention.varlen import varlen_attn
from torch.nn.functional import scaled_dot_product_attention

from rdvi.models.blocks import Indices, Packed

# Keys and values of earlier blocks: two planes for each layer, with a row for each token.
Memory = Tensor | Sequence[Tensor]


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
    """One fused call for all blocks. Only a device without FlashAttention pads them for it."""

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
            own, is_own = _padded(packed.bounds)
            slots, visible = _padded(key_bounds)
            order, layout = order[slots], [own, np.flatnonzero(is_own), visible.astype(np.int64)]
        self._rows, self._order, *rest = to_device([packed.memory_rows, order, *layout], device)
        self._layout = [each.int() for each in rest] if self._flash else rest

    def __call__(
        self, layer: int, queries: Tensor, keys: Tensor, values: Tensor, only_reads: bool
    ) -> Tensor:
        keys, values = self._seen(keys, 2 * layer), self._seen(values, 2 * layer + 1)
        attend = self._unpadded if self._flash else self._with_padding
        return attend(queries, keys, values, only_reads)

    def _seen(self, fresh: Tensor, plane: int) -> Tensor:
        if self._memory is not None:
            remembered = self._memory[plane].index_select(0, self._rows)
            fresh = torch.cat([remembered.to(fresh.dtype), fresh])
        return fresh if self._flash and self._memory is None else _take(fresh, self._order)

    def _unpadded(self, queries: Tensor, keys: Tensor, values: Tensor, only_reads: bool) -> Tensor:
        attended: Any = varlen_attn(
            self._by_head(queries),
            self._by_head(keys),
            self._by_head(values),
            self._layout[only_reads],
            self._layout[2],
            self._longest[only_reads],
            self._longest[2],
        )
        flat: Tensor = attended.flatten(1)
        return flat

    def _with_padding(
        self, queries: Tensor, keys: Tensor, values: Tensor, only_reads: bool
    ) -> Tensor:
        own, unpad, visible = self._layout
        attended = scaled_dot_product_attention(
            self._by_head(queries[:, None] if only_reads else _take(queries, own)).transpose(1, 2),
            self._by_head(keys).transpose(1, 2),
            self._by_head(values).transpose(1, 2),
            attn_mask=visible.bool()[:, None, None, :],
        )
        attended = attended.transpose(1, 2).reshape(-1, queries.shape[-1])
        return attended if only_reads else attended.index_select(0, unpad)

    def _by_head(self, rows: Tensor) -> Tensor:
        return rows.reshape(*rows.shape[:-1], self._heads, -1)


def _take(rows: Tensor, indices: Tensor) -> Tensor:
    """`rows[indices]`, whose gradient is several times slower to compute."""
    return rows.index_select(0, indices.flatten()).reshape(*indices.shape, rows.shape[-1])


def _padded(bounds: Indices) -> tuple[Indices, NDArray[np.bool_]]:
    """One row of indices for each block, and which of them are real."""
    indices = bounds[:-1, None] + np.arange(np.diff(bounds).max())
    real = indices < bounds[1:, None]
    return np.where(real, indices, 0), real
