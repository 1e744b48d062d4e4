"""The peer: 12-layer BERT-base in ONNX Runtime int8, reading comment and headline."""

import time
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import onnxruntime
from joblib import cpu_count
from numpy.typing import NDArray
from tokenizers import Encoding, Tokenizer

from rdvi.models.prepare import cache_folder
from rdvi.models.weights import fetch_base

Pair = tuple[str, str]

BASES = {"zh": "google-bert/bert-base-chinese", "en": "google-bert/bert-base-uncased"}
_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
_BATCH_SIZES = (1, 2, 4, 8, 16, 32, 64)


class Tuning(NamedTuple):
    batch_size: int
    # 1 gives all cores to each batch. Otherwise each core takes whole batches.
    streams: int


class Peer:
    def __init__(self, language: str) -> None:
        base = fetch_base(BASES[language])
        self._model = cache_folder() / "peer" / f"{language}.onnx"
        if not self._model.exists():
            _export(base, self._model)
        self._tokenizer = Tokenizer.from_file(str(base / "tokenizer.json"))
        self._tokenizer.enable_truncation(512)
        self._sessions = {streams: self._session(streams) for streams in {1, cpu_count()}}

    def best_tuning(self, pairs: Sequence[Pair]) -> Tuning:
        tunings = [Tuning(size, streams) for size in _BATCH_SIZES for streams in self._sessions]
        return min(tunings, key=lambda tuning: self.seconds(pairs, tuning))

    def seconds(self, pairs: Sequence[Pair], tuning: Tuning) -> float:
        start = time.perf_counter()
        encodings = sorted(self._tokenizer.encode_batch(list(pairs)), key=len)

        def run(first: int) -> None:
            tensors = padded(encodings[first : first + tuning.batch_size])
            self._sessions[tuning.streams].run(None, dict(zip(_INPUTS, tensors, strict=True)))

        with ThreadPoolExecutor(tuning.streams) as pool:
            list(pool.map(run, range(0, len(encodings), tuning.batch_size)))
        return time.perf_counter() - start

    def _session(self, streams: int) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cpu_count() // streams
        # Or its idle threads would take time from whatever is measured next.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        return onnxruntime.InferenceSession(self._model, options, ["CPUExecutionProvider"])


def padded(batch: Sequence[Encoding]) -> NDArray[np.int64]:
    """BERT's three inputs, for encodings of which the last is the longest."""
    tensors = np.zeros((3, len(batch), len(batch[-1])), np.int64)
    real = np.arange(len(batch[-1])) < np.array(list(map(len, batch)))[:, None]
    tensors[0, real] = np.fromiter(chain.from_iterable(each.ids for each in batch), np.int64)
    tensors[1] = real
    tensors[2, real] = np.fromiter(chain.from_iterable(each.type_ids for each in batch), np.int64)
    return tensors


def _export(base: Path, target: Path) -> None:
    """ONNX Runtime's own recipe: export, fuse, quantize. The untrained head costs the same time."""
    import torch
    from onnxruntime.quantization import QuantType, quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model
    from transformers import BertForSequenceClassification

    model = BertForSequenceClassification.from_pretrained(base, attn_implementation="eager").eval()
    example = {name: torch.ones(2, 8, dtype=torch.long) for name in _INPUTS}
    example["attention_mask"][0, -1] = 0
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=target.parent) as scratch, warnings.catch_warnings(action="ignore"):
        plain, fused, small = (f"{scratch}/{name}.onnx" for name in ("plain", "fused", "small"))
        torch.onnx.export(
            model,
            (),
            plain,
            kwargs=example,
            input_names=list(_INPUTS),
            dynamic_axes={name: {0: "batch", 1: "length"} for name in _INPUTS},
            opset_version=17,
            dynamo=False,
        )
        config = model.config
        optimized = optimize_model(plain, "bert", config.num_attention_heads, config.hidden_size)
        fused_layers = optimized.get_fused_operator_statistics()["Attention"]
        if fused_layers != config.num_hidden_layers:
            raise RuntimeError(f"Attention was fused in {fused_layers} layers: an unfair peer.")
        optimized.save_model_to_file(fused)
        options = {"DefaultTensorType": 1}
        quantize_dynamic(fused, small, weight_type=QuantType.QInt8, extra_options=options)
        Path(small).rename(target)
