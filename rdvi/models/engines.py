"""The ranker and the detector, from text to answer. Triton and in-process use both run these."""

import re
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from rdvi import verbalizer
from rdvi.errors import SetupError, needs_extra
from rdvi.models.answers import Vectors, Verdict
from rdvi.models.blocks import NO_ROWS, Block, Indices, runs
from rdvi.models.bundle import Bundle, Role
from rdvi.models.memory import BlockMemory
from rdvi.models.tokens import Vocabulary
from rdvi.prompt import Prompt, Prompter, Question


class Backend(Protocol):
    folder: Path
    memory_rows: int

    def remember(self, blocks: Sequence[Block], rows: Sequence[Indices]) -> None:
        """Leave each block's keys and values in its rows of memory."""

    def read(self, blocks: Sequence[Block], rows: Sequence[Indices]) -> NDArray[np.float32]:
        """A row of output for each block, which also attends to its rows of memory.

        A ranker's is the sum over the block's tokens.
        """


@dataclass(frozen=True)
class Hardware:
    # A torch device such as "cuda:0", or None for ONNX Runtime on the CPU.
    device: str | None = None
    # For the keys and values of headlines and segments. 512 MB hold about 44,000 tokens.
    memory_mb: int = 512

    @classmethod
    def chosen(cls, name: str, memory_mb: int) -> Self:
        """`auto` takes a GPU if there is one, and the `gpu` extra to use it with."""
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
            raise SetupError(f"A device is auto, cpu, cuda or cuda:N, not {name!r}.")
        # Importing torch takes seconds, so only a machine with NVIDIA's driver pays for it.
        likely = Path("/dev/nvidiactl").exists() and all(map(find_spec, ("torch", "transformers")))
        if name == "cpu" or (name == "auto" and not likely):
            return cls(None, memory_mb)
        with needs_extra("gpu"):
            from rdvi.models.gpu import gpu_count
        if int(name.partition(":")[2] or 0) < gpu_count():
            return cls("cuda" if name == "auto" else name, memory_mb)
        if name == "auto":
            return cls(None, memory_mb)
        raise SetupError(f"There is no device {name}: torch finds {gpu_count()} GPUs.")

    def backend(self, bundle: Bundle, role: Role) -> Backend:
        memory_bytes = self.memory_mb * 2**20 if role == "detector" else 0
        if self.device is None:
            from rdvi.models.cpu import CpuBackend

            return CpuBackend(bundle, role, memory_bytes)
        with needs_extra("gpu"):
            from rdvi.models.gpu import TorchBackend
        return TorchBackend(bundle, role, memory_bytes, self.device)


class RankerEngine:
    def __init__(self, bundle: Bundle, hardware: Hardware) -> None:
        self._backend = hardware.backend(bundle, "ranker")
        self._vocabulary = Vocabulary(self._backend.folder, bundle.manifest.base)
        self._max_tokens = bundle.manifest.ranker.max_tokens
        self.version = bundle.version("ranker")

    def encode(self, texts: Sequence[str]) -> Vectors:
        blocks = self._vocabulary.sentences(texts, self._max_tokens)
        sums = self._backend.read(blocks, [NO_ROWS] * len(blocks))
        units = sums / np.linalg.norm(sums, axis=1, keepdims=True)
        return Vectors(units.astype(np.float16), self.version)


class DetectorEngine:
    def __init__(self, bundle: Bundle, hardware: Hardware) -> None:
        self._bundle = bundle
        self._backend = hardware.backend(bundle, "detector")
        vocabulary = Vocabulary(self._backend.folder, bundle.manifest.base)
        self._prompter = Prompter(bundle.detector.template, vocabulary)
        self._memory = BlockMemory(self._backend.memory_rows, self._backend.remember)
        self._memory_lock = threading.Lock()

    def detect(self, questions: Sequence[Question]) -> list[Verdict]:
        detector = self._bundle.detector
        prompts = self._prompter.fill(questions)
        odds = verbalizer.log_odds(self._logits(prompts), detector.verbalizer)
        chances = verbalizer.probability(odds, detector.calibration).tolist()
        name = self._bundle.name
        return [
            Verdict(chance, detector.threshold, name, prompt.truncated, prompt.knowledge_chars)
            for chance, prompt in zip(chances, prompts, strict=True)
        ]

    def _logits(self, prompts: Sequence[Prompt]) -> NDArray[np.float32]:
        # Prompts with one background go together, so that it is computed once however full
        # the memory is, and is still in the CPU's cache for the next of them.
        sharing = defaultdict(list)
        for index, prompt in enumerate(prompts):
            sharing[prompt.background].append(index)
        backgrounds = sorted(sharing, key=lambda blocks: blocks[::-1])
        sizes = [sum(len(block.ids) for block in blocks) for blocks in backgrounds]
        if max(sizes) > self._backend.memory_rows:
            raise SetupError(
                "The detector's memory is too small for one prompt: raise --memory-mb."
            )
        order: list[int] = []
        logits = []
        with self._memory_lock:
            for part in runs(sizes, self._backend.memory_rows):
                self._memory.hold(dict.fromkeys(b for each in backgrounds[part] for b in each))
                indices, rows = [], []
                for blocks in backgrounds[part]:
                    indices += (sharers := sharing[blocks])
                    held = np.concatenate([NO_ROWS, *(self._memory.rows[b] for b in blocks)])
                    rows += [held] * len(sharers)
                logits.append(self._backend.read([prompts[index].text for index in indices], rows))
                order += indices
        return np.concatenate(logits)[np.argsort(order)]
