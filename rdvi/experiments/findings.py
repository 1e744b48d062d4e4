"""What the report says of a served bundle: calibration, worst errors, and an LLM beside it."""

import random
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rdvi.experiments.llm import LlmDetector, draw_examples
from rdvi.models.bundle import Bundle
from rdvi.pipeline import Pipeline
from rdvi.prompt import Question
from rdvi.training import calibration, scores
from rdvi.training.datasets import MEASURING_ONLY, Row
from rdvi.training.evaluation import Labelled, Serve, label_sets, serving
from rdvi.training.examples import ask

_ERRORS_PER_CLASS = 3


def calibration_of(bundle: Bundle, sets: Mapping[str, Labelled]) -> dict[str, Any]:
    base_rate = bundle.detector.calibration.base_rate
    pooled = [each for name, each in sets.items() if name not in MEASURING_ONLY] or [*sets.values()]
    bins = calibration.reliability(pooled, base_rate)
    by_set = {name: calibration.reliability([each], base_rate) for name, each in sets.items()}
    return {
        "base_rate": base_rate,
        "error": round(scores.calibration_error(bins), 4),
        "cross_validated_error": round(
            scores.calibration_error(calibration.cross_validated(pooled)), 4
        ),
        "error_by_set": scores.rounded({n: scores.calibration_error(b) for n, b in by_set.items()}),
        "bins": [scores.rounded(each._asdict()) for each in bins],
    }


def worst_errors(labelled: Labelled) -> list[dict[str, Any]]:
    """The most confident of each kind."""
    pairs = zip(labelled.rows, labelled.labels, strict=True)
    wrong = sorted(
        ((row, label) for row, label in pairs if row.ironic != label.ironic),
        key=lambda pair: -abs(pair[1].probability - pair[0].ironic),
    )
    return [
        {
            "text": row.comment.text,
            "context": row.job.context,
            "ironic": ironic,
            **label.model_dump(include={"probability", "evidence"}),
        }
        for ironic in (True, False)
        for row, label in [pair for pair in wrong if pair[0].ironic == ironic][:_ERRORS_PER_CLASS]
    ]


def beside_llm(
    llm: LlmDetector,
    serve: Serve,
    bundle: Bundle,
    train: Sequence[Row],
    dev: Sequence[Row],
    most: int,
) -> dict[str, dict[str, float]]:
    """Both detectors, with and without retrieval. Each pair is scored on the same rows."""
    rows, shown = random.Random(0).sample(dev, min(most, len(dev))), draw_examples(train)
    retrieval = bundle.manifest.retrieval
    results = {}
    for how, top_k in (("with retrieval", retrieval.top_k), ("without retrieval", 0)):
        variant = bundle.changed(retrieval=retrieval.model_copy(update={"top_k": top_k}))
        ours = label_sets(serve, variant, {"the sample": rows})["the sample"]

        async def questions(pipeline: Pipeline, asked: list[Row] = ours.rows) -> list[Question]:
            return await ask(pipeline, bundle.manifest.language, [*shown, *asked])

        asked = serving(serve, variant, questions)
        examples = [(question, row.ironic) for question, row in zip(asked, shown, strict=False)]
        answers = llm.detect(examples, asked[len(shown) :])
        parsed = np.array([answer is not None for answer in answers])
        counts = {"rows": float(parsed.sum()), "unparsed": float((~parsed).sum())}
        for name, flags in (("llm", answers), ("rdvi", [label.ironic for label in ours.labels])):
            flagged = np.array(flags, bool)[parsed]
            found = scores.verdicts(ours.truth[parsed], flagged) if parsed.any() else {}
            results[f"{name} {how}"] = scores.rounded(counts | found)
    return results
