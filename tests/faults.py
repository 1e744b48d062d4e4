"""Faults to inject. As a program it is `rdvi`, with models that break or hang on certain words."""

import asyncio

from rdvi import assembly
from workers import cli

POISON, HANG = "毒药", "卡住"


class Breaking:
    def __init__(self, models, breaks_on):
        self.encode, self.aclose = models.encode, models.aclose
        self._models, self._breaks_on = models, breaks_on

    async def detect(self, language, questions):
        for question in questions:
            if self._breaks_on(question.text):
                raise ValueError(question.text)
            if HANG in question.text:
                await asyncio.Event().wait()
        return await self._models.detect(language, questions)


if __name__ == "__main__":
    real = assembly.open_models
    assembly.open_models = lambda *settings: Breaking(real(*settings), lambda text: POISON in text)
    cli.main()
