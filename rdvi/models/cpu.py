"""A network in ONNX Runtime, in int8."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property, partial
from typing import TypeVar

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray
from onnxruntime import InferenceSession, SessionOptions

from rdvi.models.blocks import Block, Indices, even_runs, pack
from rdvi.models.bundle import Bundle, Role
from rdvi.models.prepare import prepare

Result = TypeVar("Result")

# Long enough for the matrix kernels to reach full speed, short enough to stay in the CPU's cache.
_TOKENS_PER_RUN = 256
# The matrices of one run are too small for more.
_MAX_THREADS_PER_RUN = 4
# joblib counts a container's quota.
_core_count = cache(cpu_count)


@cache
def _cores() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_core_count(), thread_name_prefix="rdvi-model")


class CpuBackend:
    def __init__(self, bundle: Bundle, role: Role, memory_bytes: int) -> None:
        self.folder = prepare(bundle, role)
        self._role = role
        self._threads_together = min(_core_count(), _MAX_THREADS_PER_RUN)
        self._together = self._session(self._threads_together)
        self._outputs = [output.name for output in self._together.get_outputs()]
        planes = 2 * len(bundle.adapter(role).layers)
        width = {each.name: each.shape for each in self._together.get_inputs()}["memory_0"][1]
        self.memory_rows = max(memory_bytes // (planes * width * 2), 1)
        self._memory = np.empty((planes, self.memory_rows, width), np.float16)
        self._memory_inputs = {f"memory_{index}": plane for index, plane in enumerate(self._memory)}

    def remember(self, blocks: Sequence[Block], rows: Sequence[Indices]) -> None:
        def run(session: InferenceSession, part: slice) -> None:
            feed = pack(blocks[part])._asdict() | self._memory_inputs
            target = np.concatenate(rows[part])
            for plane, fresh in enumerate(session.run(self._outputs[1:], feed)):
                self._memory[plane, target] = fresh

        self._in_runs(blocks, run)

    def read(self, blocks: Sequence[Block], rows: Sequence[Indices]) -> NDArray[np.float32]:
        def run(session: InferenceSession, part: slice) -> NDArray[np.float32]:
            packed = pack(blocks[part], rows[part])
            feed = packed._asdict() | self._memory_inputs
            output: NDArray[np.float32] = session.run(self._outputs[:1], feed)[0]
            if self._role == "detector":
                return output
            return np.stack([each.sum(axis=0) for each in np.split(output, packed.bounds[1:-1])])

        return np.concatenate(self._in_runs(blocks, run))

    def _in_runs(
        self, blocks: Sequence[Block], run: Callable[[InferenceSession, slice], Result]
    ) -> list[Result]:
        """Each core takes whole runs, so none waits for another. Only a few blocks share cores."""
        parts = even_runs(blocks, _TOKENS_PER_RUN, _core_count())
        if 0 < len(parts) < self._threads_together:
            return [run(self._together, slice(len(blocks)))]
        return list(_cores().map(partial(run, self._alone), parts))

    @cached_property
    def _alone(self) -> InferenceSession:
        return self._session(1) if self._threads_together > 1 else self._together

    def _session(self, threads: int) -> InferenceSession:
        options = SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 3
        # A plan for each input shape only costs memory when no two shapes are alike.
        options.enable_mem_pattern = False
        return InferenceSession(self.folder / "model.onnx", options, ["CPUExecutionProvider"])
