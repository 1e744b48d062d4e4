"""Each stage's share of the time, and the detector's share of this CPU's int8 matrix rate."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args
from unittest.mock import Mock

import numpy as np
import onnx
import onnxruntime
from joblib import cpu_count

from benchmarks.feeds import DATA, deal
from benchmarks.labelling import report, run, sample_store, warmed
from rdvi import meters
from rdvi.events import Comment
from rdvi.models.bundle import open_bundles
from rdvi.models.engines import Hardware
from rdvi.models.local import LocalModels
from rdvi.models.prepare import prepare
from rdvi.pipeline import Job, Pipeline
from rdvi.wiki.store import Store

_BATCH = 512
_PRODUCT = """<ir_version: 10, opset_import: ["": 21]>
product (uint8[256, 768] x) => (int32[256, 3072] y) { y = MatMulInteger (x, weight) }"""


def matrix_rate() -> float:
    """Multiplications a second in a bare int8 product of a layer's largest shape, on all cores."""
    model, chance = onnx.parser.parse_model(_PRODUCT), np.random.default_rng(0)
    weight = chance.integers(-63, 64, (768, 3072), np.int8)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "weight"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    feeds = [{"x": chance.integers(0, 256, (256, 768), np.uint8)}] * 200 * cpu_count()
    with ThreadPoolExecutor(cpu_count()) as pool:

        def seconds() -> float:
            start = time.perf_counter()
            list(pool.map(lambda feed: len(session.run(None, feed)), feeds))
            return time.perf_counter() - start

        return float(len(feeds) * 256 * weight.size / min(seconds() for _ in range(3)))


async def measure(
    *, data: Path = DATA, lang: str = "zh", comments: int = 3000, per_story: int = 100
) -> None:
    """One batch runs at a time here, so that no stage overlaps another."""
    with TemporaryDirectory() as scratch:
        feed = deal(data, lang, comments, per_story, 0, Path(scratch))
    jobs = [Job(Comment(id="0", text=text, context=headline)) for text, headline in feed.pairs]
    bundles = open_bundles(languages=[lang])
    models = LocalModels(bundles, Hardware())
    pipeline = await warmed(Pipeline(bundles, [Store(sample_store(data, lang))], models), lang)
    engine = models.detector(lang)
    engine._backend = backend = Mock(wraps=engine._backend, memory_rows=engine._backend.memory_rows)
    engine._memory._compute = backend.remember
    before, start = _stage_seconds(), time.perf_counter()
    for first in range(0, comments, _BATCH):
        await pipeline.label(jobs[first : first + _BATCH])
    whole = time.perf_counter() - start
    seconds = {name: after - before[name] for name, after in _stage_seconds().items() if after}

    graph = onnx.load(prepare(bundles[lang], "detector") / "model.onnx", load_external_data=False)
    last = f".{len(bundles[lang].detector.layers) - 1}."
    # The last layer computes only keys and values for every token.
    weights = sum(
        np.prod(each.dims)
        for each in graph.graph.initializer
        if each.data_type == onnx.TensorProto.INT8
        and (last not in each.name or ".key." in each.name or ".value." in each.name)
    )
    tokens = sum(len(block.ids) for call in backend.method_calls for block in call.args[0])
    peak = matrix_rate()
    report(
        shares={name: round(each / whole, 3) for name, each in seconds.items()},
        ms_a_comment=round(1000 * whole / comments, 2),
        detector_tokens_a_comment=round(tokens / comments, 1),
        matrix_billions_a_second=round(peak / 1e9),
        detector_share_of_matrix_rate=round(
            float(tokens * weights / seconds["detector"] / peak), 2
        ),
    )


def _stage_seconds() -> dict[str, float]:
    return {
        stage: meters.REGISTRY.get_sample_value("rdvi_stage_seconds_sum", {"stage": stage}) or 0
        for stage in get_args(meters.Stage)
    }


if __name__ == "__main__":
    run(measure)
