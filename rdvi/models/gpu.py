"""A network in torch, in half precision. It is meant for a GPU, and runs on any device."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from rdvi.models.blocks import Block, pack, token_runs
from rdvi.models.bundle import Bundle, Role
from rdvi.models.network import Network
from rdvi.models.weights import verified_base

_TOKENS_PER_RUN = 8192


def gpu_count() -> int:
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


class TorchBackend:
    def __init__(self, bundle: Bundle, role: Role, memory_bytes: int, device: str) -> None:
        self.folder = verified_base(bundle)
        self._network = Network.load(bundle, role, self.folder).to(device, torch.half)
        planes, width = 2 * self._network.depth, self._network.width
        self.memory_rows = max(memory_bytes // (planes * width * 2), 1)
        # Zeros, because padding reads unused rows, and a NaN would get through the mask.
        self._memory = torch.zeros(planes, self.memory_rows, width, dtype=torch.half, device=device)

    @torch.inference_mode()
    def remember(self, blocks: Sequence[Block], rows: Sequence[Sequence[int]]) -> None:
        for part in token_runs(blocks, _TOKENS_PER_RUN):
            _, fresh = self._network.run(pack(blocks[part]))
            target = torch.from_numpy(np.concatenate(rows[part])).to(self._memory.device)
            self._memory[:, target] = torch.stack(fresh)

    @torch.inference_mode()
    def read(self, blocks: Sequence[Block], rows: Sequence[Sequence[int]]) -> NDArray[np.float32]:
        outputs = [
            self._network.run(pack(blocks[part], rows[part]), self._memory)[0]
            for part in token_runs(blocks, _TOKENS_PER_RUN)
        ]
        return torch.cat(outputs).float().cpu().numpy()
