"""Runs of tokens, packed end to end without padding, and what each may attend to."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]

NO_ROWS: Indices = np.empty(0, np.int64)


class Block(NamedTuple):
    """Tokens that attend to one another."""

    ids: tuple[int, ...]
    first_position: int = 0
    # Tokens from this one on have BERT's second token type.
    typed_from: int | None = None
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


def pack(blocks: Sequence[Block], memory_rows: Sequence[Indices] | None = None) -> Packed:
    remembered = memory_rows or [NO_ROWS] * len(blocks)
    ids, first_positions, typed_from, read_at = zip(*blocks, strict=True)
    lengths = list(map(len, ids))
    bounds = np.array([0, *accumulate(lengths)], np.int64)
    within = np.arange(bounds[-1]) - np.repeat(bounds[:-1], lengths)
    typed = np.array([bounds[-1] if each is None else each for each in typed_from])
    return Packed(
        ids=np.fromiter(chain.from_iterable(ids), np.int64, bounds[-1]),
        positions=within + np.repeat(first_positions, lengths),
        token_types=(within >= np.repeat(typed, lengths)).astype(np.int64),
        bounds=bounds,
        reads=bounds[:-1] + np.array(read_at, np.int64),
        read_bounds=np.arange(len(blocks) + 1, dtype=np.int64),
        memory_rows=np.concatenate(remembered),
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


def even_runs(blocks: Sequence[Block], about: int, cores: int) -> list[slice]:
    """Runs of nearly one size, around `about` tokens or less, and as many for each core."""
    if not blocks:
        return []
    sizes = np.array([len(block.ids) for block in blocks])
    count = cores * math.ceil(sizes.sum() / (about * cores))
    # A block belongs to the run in which its middle falls.
    owners = (sizes.cumsum() - sizes / 2) * count // sizes.sum()
    cuts = (np.flatnonzero(np.diff(owners)) + 1).tolist()
    return [slice(*bounds) for bounds in pairwise([0, *cuts, len(blocks)])]
