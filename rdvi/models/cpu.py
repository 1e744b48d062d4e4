"""A network in ONNX Runtime, in int8."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import onnxruntime
from joblib import cpu_count
from numpy.typing import NDArray

from rdvi.models.blocks import Block, Indices, pack, token_runs
from rdvi.models.bundle import Bundle, Role
from rdvi.models.prepare import prepare

# Long enough for the matrix kernels to reach full speed, short enough to stay in the CPU's cache.
_TOKENS_PER_RUN = 256


@cache
def _cores() -> ThreadPoolExecutor:
    """Each core takes whole runs, so none waits or spins. joblib counts a container's quota."""
    return ThreadPoolExecutor(cpu_count(), thread_name_prefix="rdvi-model")


class CpuBackend:
    def __init__(self, bundle: Bundle, role: Role, memory_bytes: int) -> None:
        self.folder = prepare(bundle, role)
        self._role = role
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        # A plan for each input shape only costs memory when no two shapes are alike.
        options.enable_mem_pattern = False
        self._session = onnxruntime.InferenceSession(
            self.folder / "model.onnx", options, providers=["CPUExecutionProvider"]
        )
        self._outputs = [output.name for output in self._session.get_outputs()]
        planes = 2 * len(bundle.adapter(role).layers)
        width = {each.name: each.shape for each in self._session.get_inputs()}["memory_0"][1]
        self.memory_rows = max(memory_bytes // (planes * width * 2), 1)
        self._memory = np.empty((planes, self.memory_rows, width), np.float16)
        self._memory_inputs = {f"memory_{index}": plane for index, plane in enumerate(self._memory)}

    def remember(self, blocks: Sequence[Block], rows: Sequence[Indices]) -> None:
        def run(part: slice) -> None:
            feed = pack(blocks[part])._asdict() | self._memory_inputs
            target = np.concatenate(rows[part])
            for plane, fresh in enumerate(self._session.run(self._outputs[1:], feed)):
                self._memory[plane, target] = fresh

        list(_cores().map(run, token_runs(blocks, _TOKENS_PER_RUN)))

    def read(self, blocks: Sequence[Block], rows: Sequence[Indices]) -> NDArray[np.float32]:
        def run(part: slice) -> NDArray[np.float32]:
            packed = pack(blocks[part], rows[part])
            feed = packed._asdict() | self._memory_inputs
            output: NDArray[np.float32] = self._session.run(self._outputs[:1], feed)[0]
            if self._role == "detector":
                return output
            return np.stack([each.sum(axis=0) for each in np.split(output, packed.bounds[1:-1])])

        return np.concatenate(list(_cores().map(run, token_runs(blocks, _TOKENS_PER_RUN))))
