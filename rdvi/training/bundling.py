"""A complete bundle from a ranker and labelled rows: retrieve, train, calibrate, score."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from rdvi.models.bundle import Bundle
from rdvi.pipeline import Job, Pipeline
from rdvi.training.datasets import Row
from rdvi.training.detector import DetectorRecipe, Example, train_detector
from rdvi.training.evaluation import Labelled, fit_calibration, fit_threshold, label_sets, score
from rdvi.training.languages import LanguagePreset


async def build_bundle(
    ranker: Bundle,
    train: Mapping[str, Sequence[Row]],
    dev: Mapping[str, Sequence[Row]],
    *,
    serve: Callable[[Bundle], Pipeline],
    preset: LanguagePreset,
    recipe: DetectorRecipe,
    out: Path,
) -> Bundle:
    manifest = ranker.manifest.model_copy(update={"retrieval": preset.retrieval, "detector": None})
    async with serve(Bundle(ranker.folder, manifest)) as pipeline:
        sets = {
            name: await _examples(pipeline, manifest.language, rows) for name, rows in train.items()
        }
    detector = train_detector(ranker, sets, preset, recipe, out)
    if not out.samefile(ranker.folder):
        for name in manifest.ranker.sha256:
            shutil.copyfile(ranker.folder / name, out / name)

    def saved(**changes: object) -> Bundle:
        nonlocal detector
        detector = detector.model_copy(update=changes)
        bundle = Bundle(out, manifest.model_copy(update={"detector": detector}))
        bundle.save()
        return bundle

    async def on_dev(bundle: Bundle) -> dict[str, Labelled]:
        async with serve(bundle) as pipeline:
            return await label_sets(pipeline, dev)

    # Each step is fitted to what the bundle of the step before really serves.
    bundle = saved()
    bundle = saved(calibration=fit_calibration(list((await on_dev(bundle)).values())))
    bundle = saved(threshold=fit_threshold(list((await on_dev(bundle)).values())))
    return saved(scores={name: score(each) for name, each in (await on_dev(bundle)).items()})


async def _examples(pipeline: Pipeline, language: str, rows: Sequence[Row]) -> list[Example]:
    whole = await pipeline.ask(language, [Job(row.comment) for row in rows])
    alone = [Job(row.comment.model_copy(update={"context": None})) for row in rows]
    return [
        Example(question, without_context, row.ironic)
        for row, (question, _), (without_context, _) in zip(
            rows, whole, await pipeline.ask(language, alone), strict=True
        )
    ]
