"""Which rows of a backend's memory hold which block's keys and values."""

from collections import OrderedDict
from collections.abc import Callable, Collection, Sequence

import numpy as np

from rdvi.models.blocks import Block, Indices


class BlockMemory:
    """When it is full, the least recently used blocks give up their rows."""

    def __init__(
        self, capacity: int, compute: Callable[[Sequence[Block], Sequence[Indices]], None]
    ) -> None:
        self._compute = compute
        self._free = list(range(capacity))
        self.rows: OrderedDict[Block, Indices] = OrderedDict()

    def hold(self, blocks: Collection[Block]) -> None:
        """Have all these distinct blocks in memory. Together they must fit its capacity."""
        missing = []
        for block in blocks:
            if block in self.rows:
                self.rows.move_to_end(block)
            else:
                missing.append(block)
        while len(self._free) < sum(len(block.ids) for block in missing):
            self._free += self.rows.popitem(last=False)[1].tolist()
        rows, taken = [], 0
        for block in missing:
            rows.append(np.array(self._free[taken : taken + len(block.ids)], np.int64))
            taken += len(block.ids)
        # Nothing is recorded before the rows are really filled.
        self._compute(missing, rows)
        del self._free[:taken]
        self.rows.update(zip(missing, rows, strict=True))
