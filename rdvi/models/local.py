"""The engines in this process, kept off the event loop."""

import asyncio
import threading
from collections.abc import Mapping, Sequence

from cachetools import cached

from rdvi.models.answers import Vectors, Verdict
from rdvi.models.bundle import Bundle
from rdvi.models.engines import DetectorEngine, Hardware, RankerEngine
from rdvi.prompt import Question


class LocalModels:
    """Loads each network when it is first needed."""

    def __init__(self, bundles: Mapping[str, Bundle], hardware: Hardware) -> None:
        self.ranker = cached({}, condition=threading.Condition())(
            lambda language: RankerEngine(bundles[language], hardware)
        )
        self.detector = cached({}, condition=threading.Condition())(
            lambda language: DetectorEngine(bundles[language], hardware)
        )

    async def encode(self, language: str, texts: Sequence[str], ranker: str = "") -> Vectors:
        return await asyncio.to_thread(lambda: self.ranker(language).encode(texts))

    async def detect(self, language: str, questions: Sequence[Question]) -> list[Verdict]:
        return await asyncio.to_thread(lambda: self.detector(language).detect(questions))

    async def aclose(self) -> None:
        pass
