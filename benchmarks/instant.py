"""`rdvi`, with two models that answer at once. What is left is a worker's own cost."""

import zlib
from collections.abc import Mapping, Sequence

import numpy as np

from rdvi import assembly
from rdvi.models import wire
from rdvi.models.answers import Vectors, Verdict
from rdvi.models.bundle import Bundle
from rdvi.prompt import Question
from workers import cli


class InstantModels:
    """They still make and read the tensors of a call to Triton."""

    def __init__(self, bundles: Mapping[str, Bundle], *_: object) -> None:
        self._rankers = {language: each.version("ranker") for language, each in bundles.items()}
        self._rows = np.random.default_rng(0).normal(0, 1 / 16, (997, 256)).astype(np.float16)

    async def encode(self, language: str, texts: Sequence[str], ranker: str = "") -> Vectors:
        chosen = [zlib.crc32(text) % len(self._rows) for text in wire.strings(texts)[:, 0]]
        return Vectors(self._rows[chosen], self._rankers[language])

    async def detect(self, language: str, questions: Sequence[Question]) -> list[Verdict]:
        wire.from_questions(questions)
        verdicts = [Verdict(0.5, 0.6, "instant", False, (*map(len, k),)) for *_, k in questions]
        return wire.to_verdicts(wire.from_verdicts(verdicts))

    async def aclose(self) -> None:
        pass


if __name__ == "__main__":
    assembly.open_models = InstantModels  # type: ignore[assignment]
    cli.main()
