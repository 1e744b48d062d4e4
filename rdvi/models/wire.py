"""The tensors that pass between a worker and Triton. `model_repo/*/config.pbtxt` declares them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from rdvi.models.answers import Vectors, Verdict
from rdvi.prompt import Question

# Every tensor has one row for each text.
Tensors = Mapping[str, NDArray[Any]]


def strings(texts: Iterable[str]) -> NDArray[np.object_]:
    # numpy's own string types drop trailing NULs.
    return np.array([text.encode() for text in texts], object)[:, None]


def texts(tensor: NDArray[np.object_]) -> list[str]:
    return [each.decode() for each in tensor[:, 0]]


def _lists(rows: Iterable[Sequence[object]]) -> NDArray[np.object_]:
    """As JSON, because Triton only batches requests whose shapes agree."""
    return strings(orjson.dumps(row).decode() for row in rows)


def _from_lists(tensor: NDArray[np.object_]) -> list[tuple[Any, ...]]:
    return [tuple(orjson.loads(each)) for each in tensor[:, 0]]


def from_questions(questions: Sequence[Question]) -> Tensors:
    text, context, knowledge = zip(*questions, strict=True)
    return {"text": strings(text), "context": strings(context), "knowledge": _lists(knowledge)}


def to_questions(tensors: Tensors) -> list[Question]:
    columns = texts(tensors["text"]), texts(tensors["context"]), _from_lists(tensors["knowledge"])
    return list(map(Question, *columns))


def from_verdicts(verdicts: Sequence[Verdict]) -> Tensors:
    probability, threshold, model, truncated, knowledge_chars = zip(*verdicts, strict=True)
    return {
        "probability": np.array(probability, np.float64)[:, None],
        "threshold": np.array(threshold, np.float64)[:, None],
        "model": strings(model),
        "truncated": np.array(truncated, np.bool_)[:, None],
        "knowledge_chars": _lists(knowledge_chars),
    }


def to_verdicts(tensors: Tensors) -> list[Verdict]:
    return list(
        map(
            Verdict,
            tensors["probability"][:, 0].tolist(),
            tensors["threshold"][:, 0].tolist(),
            texts(tensors["model"]),
            tensors["truncated"][:, 0].tolist(),
            _from_lists(tensors["knowledge_chars"]),
        )
    )


def from_vectors(vectors: Vectors) -> Tensors:
    return {"vector": vectors.rows, "ranker": strings([vectors.ranker] * len(vectors.rows))}
