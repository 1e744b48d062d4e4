"""A complete bundle from a ranker and labelled rows: retrieve, train, calibrate, score."""

import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import JsonValue

from rdvi.models.bundle import Bundle
from rdvi.models.manifest import Calibration, Detector
from rdvi.models.weights import Tensors, verified_base
from rdvi.training import calibration
from rdvi.training.datasets import MEASURING_ONLY, Sets
from rdvi.training.detector import Trainer
from rdvi.training.evaluation import Labelled, Serve, label_sets, score, serving
from rdvi.training.examples import Material
from rdvi.training.export import save_network
from rdvi.training.presets import Preset


def retrieve(
    serve: Serve, ranker: Bundle, preset: Preset, train: Sets, prose: Sequence[str]
) -> Material:
    """The rows, each with the knowledge that the preset's retrieval gives it."""
    work = partial(Material.retrieve, language=preset.language, sets=train, prose=prose)
    return serving(serve, ranker.changed(retrieval=preset.retrieval), work)


def build_bundle(
    ranker: Bundle,
    train: Sets,
    dev: Sets,
    prose: Sequence[str],
    *,
    serve: Serve,
    preset: Preset,
    seed: int,
    work: Path,
    out: Path,
) -> Bundle:
    # Both networks of a bundle stand on one base model.
    base = ranker.manifest.base.model_dump(exclude={"sha256"})
    preset = preset.model_copy(update={"base": base.pop("name"), **base})
    verified_base(ranker)
    adapter = Trainer(retrieve(serve, ranker, preset, train, prose), work).adapter(preset, seed)
    training: dict[str, JsonValue] = {
        **preset.model_dump(mode="json", include={"recipe", "distillation"}),
        "seed": seed,
        "rows": {name: len(rows) for name, rows in train.items()},
    }
    detector = Detector(
        layers=preset.recipe.layers,
        sha256={},
        training=training,
        template=preset.template,
        verbalizer=preset.verbalizer,
    )
    source = ranker.changed(retrieval=preset.retrieval, detector=detector)
    return publish(source, adapter, dev, serve, out)


def publish(source: Bundle, adapter: Tensors, dev: Sets, serve: Serve, out: Path) -> Bundle:
    """Write `source` with new weights for its detector, calibrated and scored on `dev`."""
    base_rate = source.detector.calibration.base_rate
    with TemporaryDirectory() as scratch:
        bundle = copy(source, Path(scratch), source.manifest.ranker.sha256)
        base, layers = verified_base(source), source.detector.layers
        sha256 = save_network("detector", base, layers, adapter, bundle.folder)

        def on_dev(**changes: object) -> list[Labelled]:
            nonlocal bundle
            bundle = bundle.changed(detector=bundle.detector.model_copy(update=changes))
            fitted = {name: rows for name, rows in dev.items() if name not in MEASURING_ONLY}
            return list(label_sets(serve, bundle, fitted).values())

        # Each step is fitted to what the bundle of the step before really serves.
        uncalibrated = on_dev(sha256=sha256, calibration=Calibration())
        fitted = bundle.detector.model_copy(
            update={"calibration": calibration.fit_calibration(uncalibrated)}
        )
        calibrated = on_dev(calibration=calibration.at_base_rate(fitted, base_rate).calibration)
        detector = bundle.detector.model_copy(
            update={"threshold": calibration.fit_threshold(calibrated)}
        )
        return scored(bundle.changed(detector=detector), dev, serve, out)


def scored(bundle: Bundle, sets: Sets, serve: Serve, out: Path) -> Bundle:
    """Write a bundle to `out`, with its scores on `sets` in place of any it had."""
    found = {name: score(each) for name, each in label_sets(serve, bundle, sets).items()}
    bundle = bundle.changed(detector=bundle.detector.model_copy(update={"scores": found}))
    return copy(bundle, out, {**bundle.manifest.ranker.sha256, **bundle.detector.sha256}).save()


def copy(bundle: Bundle, folder: Path, files: dict[str, str]) -> Bundle:
    """The manifest is left for `save`, so that a folder with one is always whole."""
    folder.mkdir(parents=True, exist_ok=True)
    if not folder.samefile(bundle.folder):
        for name in files:
            shutil.copyfile(bundle.folder / name, folder / name)
    return Bundle(folder, bundle.manifest)
