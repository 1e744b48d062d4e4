"""Runs of tokens, packed end to end without padding, and what each may attend to."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]


class Block(NamedTuple):
    """Tokens that attend to one another."""

    ids: tuple[int, ...]
    first_position: int = 0
    token_type: int = 0
    # The token whose final state is wanted. The detector's last layer computes no other.
    read_at: int = 0


class Packed(NamedTuple):
    """A network's input. Block `i` is the tokens `bounds[i]:bounds[i + 1]`.

    It also attends to the keys and values that earlier blocks left in the memory rows
    `memory_rows[memory_bounds[i]:memory_bounds[i + 1]]`.
    """

    ids: Indices
    positions: Indices
    token_types: Indices
    bounds: Indices
    reads: Indices
    read_bounds: Indices
    memory_rows: Indices
    memory_bounds: Indices


def pack(blocks: Sequence[Block], memory_rows: Sequence[Sequence[int]] | None = None) -> Packed:
    remembered = memory_rows or [()] * len(blocks)
    lengths = [len(block.ids) for block in blocks]
    bounds = np.array([0, *accumulate(lengths)], np.int64)
    offsets = np.array([block.first_position for block in blocks]) - bounds[:-1]
    return Packed(
        ids=np.fromiter(chain.from_iterable(block.ids for block in blocks), np.int64),
        positions=np.arange(bounds[-1]) + np.repeat(offsets, lengths),
        token_types=np.repeat(np.array([block.token_type for block in blocks], np.int64), lengths),
        bounds=bounds,
        reads=bounds[:-1] + np.array([block.read_at for block in blocks], np.int64),
        read_bounds=np.arange(len(blocks) + 1, dtype=np.int64),
        memory_rows=np.fromiter(chain.from_iterable(remembered), np.int64),
        memory_bounds=np.array([0, *accumulate(map(len, remembered))], np.int64),
    )


def runs(sizes: Sequence[int], limit: int) -> Iterator[slice]:
    """Cut a sequence into runs whose sizes add up to at most `limit`, or that hold one item."""
    start = total = 0
    for index, size in enumerate(sizes):
        if total + size > limit and index > start:
            yield slice(start, index)
            start, total = index, 0
        total += size
    if sizes:
        yield slice(start, len(sizes))


def token_runs(blocks: Sequence[Block], limit: int) -> Iterator[slice]:
    return runs([len(block.ids) for block in blocks], limit)
