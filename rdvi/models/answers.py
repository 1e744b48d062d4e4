"""What the pipeline asks of the two networks, whether they run in process or on Triton."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from rdvi.prompt import Question


class Vectors(NamedTuple):
    """Unit vectors, one a row. They compare only with those of the same ranker version."""

    rows: NDArray[np.float16]
    ranker: str


class Verdict(NamedTuple):
    probability: float
    threshold: float
    model: str
    truncated: bool
    knowledge_chars: tuple[int, ...]


class Models(Protocol):
    async def encode(self, language: str, texts: Sequence[str], ranker: str = "") -> Vectors:
        """Where replicas differ, the answer is from the version `ranker`, if that is given."""

    async def detect(self, language: str, questions: Sequence[Question]) -> list[Verdict]: ...

    async def aclose(self) -> None: ...
