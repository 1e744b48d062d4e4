"""A network in torch, in half precision. It is meant for a GPU, and runs on any device."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rdvi.models.attention import to_device
from rdvi.models.blocks import Block, Indices, Packed, pack, token_runs
from rdvi.models.bundle import Bundle, Role
from rdvi.models.network import Network
from rdvi.models.weights import verified_base

_TOKENS_PER_RUN = 32768


def gpu_count() -> int:
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


class TorchBackend:
    def __init__(self, bundle: Bundle, role: Role, memory_bytes: int, device: str) -> None:
        self.folder = verified_base(bundle)
        network = Network.load(role, self.folder, bundle.adapter(role).layers, bundle.tensors(role))
        self._network = network.to(device, torch.half)
        planes, width = 2 * self._network.depth, self._network.key_width
        self.memory_rows = max(memory_bytes // (planes * width * 2), 1)
        self._memory = torch.empty(planes, self.memory_rows, width, dtype=torch.half, device=device)

    @torch.inference_mode()
    def remember(self, blocks: Sequence[Block], rows: Sequence[Indices]) -> None:
        for part in token_runs(blocks, _TOKENS_PER_RUN):
            _, fresh = self._network.run(pack(blocks[part]))
            (target,) = to_device([np.concatenate(rows[part])], self._memory.device)
            self._memory[:, target] = torch.stack(fresh)

    @torch.inference_mode()
    def read(self, blocks: Sequence[Block], rows: Sequence[Indices]) -> NDArray[np.float32]:
        parts = token_runs(blocks, _TOKENS_PER_RUN)
        outputs = [self._read(pack(blocks[part], rows[part])) for part in parts]
        return torch.cat(outputs).cpu().numpy()

    def _read(self, packed: Packed) -> Tensor:
        output: Tensor = self._network.head(self._network.run(packed, self._memory)[0]).float()
        if self._network.role == "detector":
            return output
        (bounds,) = to_device([packed.bounds], output.device)
        # The check of the bounds would wait for the device.
        return torch.segment_reduce(output, "sum", offsets=bounds, unsafe=True)
