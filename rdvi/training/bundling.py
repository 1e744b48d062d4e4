"""A complete bundle from a ranker and labelled rows: retrieve, train, calibrate, score."""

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
from rdvi.verbalizer import at_base_rate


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
        bundle = source.copied(Path(scratch), ["ranker"])
        base, layers = verified_base(source), source.detector.layers
        sha256 = save_network("detector", base, layers, adapter, bundle.folder)
        fitted_on = {name: rows for name, rows in dev.items() if name not in MEASURING_ONLY}

        def labelled(served: Bundle) -> list[Labelled]:
            return list(label_sets(serve, served, fitted_on).values())

        # Each step is fitted to what the bundle of the step before really serves.
        bundle = bundle.with_detector(sha256=sha256, calibration=Calibration())
        bundle = bundle.with_detector(calibration=calibration.fit_calibration(labelled(bundle)))
        bundle = bundle.changed(detector=at_base_rate(bundle.detector, base_rate))
        bundle = bundle.with_detector(threshold=calibration.fit_threshold(labelled(bundle)))
        return scored(bundle, dev, serve).copied(out).save()


def scored(bundle: Bundle, sets: Sets, serve: Serve) -> Bundle:
    """With its scores on `sets` in place of any it had."""
    found = {name: score(each) for name, each in label_sets(serve, bundle, sets).items()}
    return bundle.with_detector(scores=found)
