"""`make bench BENCH=gpu`: the GPU engines' agreement with the CPU's, and their speed.

The pipeline labels a feed once, and its calls to the two models are recorded. That is the work
that Triton gives a GPU. It is timed from text to answer, beside half-precision BERT-base in torch.
"""

import asyncio
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from transformers import BertForSequenceClassification

from benchmarks.feeds import DATA, Feed, deal
from benchmarks.labelling import report, run, sample_store
from benchmarks.peer import BASES, Pair, padded
from rdvi.errors import SetupError
from rdvi.events import Comment
from rdvi.models.answers import Vectors, Verdict
from rdvi.models.bundle import Bundle, open_bundles
from rdvi.models.engines import DetectorEngine, Hardware, RankerEngine
from rdvi.models.local import LocalModels
from rdvi.models.weights import fetch_base
from rdvi.pipeline import Job, Pipeline
from rdvi.prompt import Question
from rdvi.training.loop import batched
from rdvi.wiki.store import Store

_PEER_BATCH_SIZES = (128, 256, 512, 1024)
_CHECKED_ON_CPU = 1000
# int8 is the less exact of the two.
_MAX_MEAN_DIFFERENCE = 0.02


class _Recorder(LocalModels):
    def __init__(self, bundle: Bundle, hardware: Hardware) -> None:
        super().__init__({bundle.manifest.language: bundle}, hardware)
        self.texts: list[str] = []
        self.questions: list[Question] = []

    async def encode(self, language: str, texts: Sequence[str], ranker: str = "") -> Vectors:
        self.texts += texts
        return await super().encode(language, texts)

    async def detect(self, language: str, questions: Sequence[Question]) -> list[Verdict]:
        self.questions += questions
        return await super().detect(language, questions)


class _Peer:
    def __init__(self, language: str, device: str) -> None:
        base = fetch_base(BASES[language])
        self._tokenizer = Tokenizer.from_file(str(base / "tokenizer.json"))
        self._tokenizer.enable_truncation(512)
        model: Any = BertForSequenceClassification.from_pretrained(base, dtype=torch.half)
        self._model = model.to(device).eval()

    @torch.inference_mode()
    def label(self, pairs: Sequence[Pair], batch_size: int) -> None:
        logits = []
        encodings = sorted(self._tokenizer.encode_batch_fast(list(pairs)), key=len)
        for batch in batched(encodings, batch_size):
            inputs = torch.from_numpy(padded(batch)).to(self._model.device, non_blocking=True)
            logits.append(self._model(*inputs).logits)
        torch.cat(logits).cpu()


def bench(
    *,
    data: Path = DATA,
    lang: str = "zh",
    model: tuple[Path, ...] = (),
    device: str = "cuda",
    comments: int = 10000,
    per_story: int = 100,
    batch_size: int = 256,
    rounds: int = 5,
) -> None:
    """Check and time the engines. It fails if they disagree.

    Parameters
    ----------
    batch_size
        The rows that Triton joins into one call: the detector's `max_batch_size`.
    """
    if device != "cpu":
        Hardware.chosen(device, Hardware.memory_mb)
    bundle, hardware = open_bundles(model)[lang], Hardware(device)
    with TemporaryDirectory() as scratch:
        feed = deal(data, lang, comments, per_story, 0, Path(scratch))
    calls = asyncio.run(_record(bundle, hardware, sample_store(data, lang), feed))
    ranker, peer = calls.ranker(lang), _Peer(lang, device)

    def ours() -> float:
        detector = DetectorEngine(bundle, hardware)
        return _seconds(
            lambda: [
                *map(ranker.encode, batched(calls.texts, batch_size)),
                *map(detector.detect, batched(calls.questions, batch_size)),
            ]
        )

    def theirs(size: int) -> float:
        return _seconds(partial(peer.label, feed.pairs, size))

    best = min(_PEER_BATCH_SIZES, key=lambda size: min(theirs(size), theirs(size)))
    times = [(ours(), theirs(best)) for _ in range(rounds)]
    our_seconds, their_seconds = map(statistics.median, zip(*times, strict=True))
    questions, texts = calls.questions[:_CHECKED_ON_CPU], calls.texts[:_CHECKED_ON_CPU]
    detectors = calls.detector(lang), DetectorEngine(bundle, Hardware())
    half, int8 = (np.array([v.probability for v in each.detect(questions)]) for each in detectors)
    vectors = [each.encode(texts).rows for each in (ranker, RankerEngine(bundle, Hardware()))]
    report(
        device=torch.cuda.get_device_name(device) if device != "cpu" else device,
        language=lang,
        rdvi_per_s=round(comments / our_seconds),
        peer_per_s=round(comments / their_seconds),
        ratio=round(their_seconds / our_seconds, 2),
        ratio_by_round=[round(their / our, 2) for our, their in times],
        peer_batch_size=best,
        ranked_texts_per_comment=round(len(calls.texts) / comments, 2),
        mean_probability_difference=round(abs(half - int8).mean().item(), 4),
        max_probability_difference=round(abs(half - int8).max().item(), 4),
        min_cosine=round(np.multiply(*vectors, dtype=np.float32).sum(axis=1).min().item(), 4),
    )
    if not abs(half - int8).mean() <= _MAX_MEAN_DIFFERENCE:
        raise SetupError("The two engines disagree.")


async def _record(bundle: Bundle, hardware: Hardware, store: Path, feed: Feed) -> _Recorder:
    calls = _Recorder(bundle, hardware)
    jobs = [Job(Comment(id="0", text=text, context=headline)) for text, headline in feed.pairs]
    async with Pipeline({bundle.manifest.language: bundle}, [Store(store)], calls) as pipeline:
        for batch in batched(jobs, 512):
            await pipeline.label(batch)
    return calls


def _seconds(work: Callable[[], object]) -> float:
    """Both sides end by copying their answers to the host, which waits for the device."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


if __name__ == "__main__":
    run(bench)
