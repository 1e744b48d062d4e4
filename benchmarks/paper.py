"""The paper's recipe in plain torch: BERT-base encodes every sentence, and then fills the prompt.

It gets our entity linking and our cache of vectors. Untrained weights cost the same time.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.peer import BASES, Pair
from rdvi.events import Comment
from rdvi.models.answers import Vectors, Verdict
from rdvi.models.bundle import open_bundles
from rdvi.models.weights import fetch_base
from rdvi.pipeline import Job, Pipeline
from rdvi.prompt import Question
from rdvi.training.presets import load_preset
from rdvi.wiki.store import Store

_BATCH_SIZE = 16


class _PlainModels:
    def __init__(self, language: str) -> None:
        from transformers import AutoTokenizer, BertForMaskedLM

        base = fetch_base(BASES[language])
        self._tokenizer: Any = AutoTokenizer.from_pretrained(base)
        self._model: Any = BertForMaskedLM.from_pretrained(base).eval().requires_grad_(False)

    async def encode(self, language: str, texts: Sequence[str], ranker: str = "") -> Vectors:
        rows = self._first_states(texts, lambda states: states)
        return Vectors((rows / np.linalg.norm(rows, axis=1)[:, None]).astype(np.float16), "plain")

    async def detect(self, language: str, questions: Sequence[Question]) -> list[Verdict]:
        prompts = [
            " ".join([text, context, *known, "[MASK]"]) for text, context, known in questions
        ]
        logits = self._first_states(prompts, self._model.cls)
        return [
            Verdict(float(row[0] > row[1]), 0.5, "plain", False, tuple(map(len, each.knowledge)))
            for row, each in zip(logits, questions, strict=True)
        ]

    async def aclose(self) -> None:
        pass

    def _first_states(self, texts: Sequence[str], head: Callable[[Any], Any]) -> NDArray[Any]:
        order = np.argsort(list(map(len, texts)))
        rows = []
        for batch in np.split(order, range(_BATCH_SIZE, len(order), _BATCH_SIZE)):
            chosen = [texts[index] for index in batch.tolist()]
            inputs = self._tokenizer(
                chosen, padding=True, truncation=True, max_length=512, return_tensors="pt"
            )
            rows.append(head(self._model.bert(**inputs).last_hidden_state[:, 0]).numpy().copy())
        return np.concatenate(rows)[np.argsort(order)]


def time_paper(language: str, pairs: Sequence[Pair], store: Path) -> float:
    retrieval = load_preset([language, "paper"]).retrieval.model_dump()
    bundles, models = open_bundles(languages=[language]), _PlainModels(language)
    pipeline = Pipeline(bundles, [Store(store)], models, retrieval=retrieval)
    jobs = [Job(Comment(id="0", text=t, context=c, lang=language)) for t, c in pairs]
    asyncio.run(pipeline.warm_up())
    start = time.perf_counter()
    results = asyncio.run(pipeline.label(jobs))
    if failure := next((each for each in results if isinstance(each, Exception)), None):
        raise failure
    return time.perf_counter() - start
