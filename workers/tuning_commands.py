"""`rdvi finetune` and `rdvi calibrate`, which fit a trained bundle to a platform's own feed."""

from pathlib import Path
from typing import Annotated

import structlog
from cyclopts import Parameter
from cyclopts.validators import Number

from rdvi.assembly import server_of, warn_without_wiki
from rdvi.errors import SetupError, needs_extra
from rdvi.models.bundle import Bundle
from rdvi.settings import Count, ModelSettings, Positive, WikiSettings
from rdvi.training.datasets import Row
from rdvi.verbalizer import at_base_rate
from workers.training_data import FileSettings, print_json, refuse_to_overwrite

Share = Annotated[float, Parameter(validator=Number(gte=0.001, lte=0.999))]

log = structlog.get_logger()


def finetune(
    file: Path,
    /,
    *,
    out: Path,
    dev: Path | None = None,
    epochs: Count = 10,
    batch_size: Count = 16,
    learning_rate: Positive | None = None,
    seed: Annotated[int, Parameter(validator=Number(gte=0, lt=2**32))] = 0,
    files: FileSettings = FileSettings(),
    wikis: WikiSettings = WikiSettings(),
    models: ModelSettings = ModelSettings(),
) -> None:
    """Teach a bundle your own labelled comments, and compare old and new. Run it again to resume.

    It trains on a GPU if torch finds one.

    Parameters
    ----------
    file
        Comments as `rdvi label` reads them, each with a `label`: 1 for ironic and 0 for not.
    out
        The folder of the new bundle.
    dev
        The rows to compare on. Otherwise a fifth of the file is held out.
    epochs
        At most so many. It stops when it has not improved for three checks.
    learning_rate
        By default 3e-4, or 2e-5 for a bundle that was trained without LoRA.
    """
    with needs_extra("train"):
        from rdvi.training import finetuning
        from rdvi.training.evaluation import label_sets, score
    refuse_to_overwrite(out)
    warn_without_wiki(wikis)
    source, _ = _bundle_for(file, files, models)
    train, held = files.split(file, dev, source.manifest.language, seed)
    source = source.changed(
        retrieval=source.manifest.retrieval.model_copy(update=wikis.retrieval())
    )
    serve = server_of(models, wikis)
    settings = finetuning.Finetuning(epochs, batch_size, learning_rate, seed)
    bundle = finetuning.finetune(source, train, held, settings, serve, out)
    old = score(label_sets(serve, source, {"dev": held})["dev"])
    new = bundle.detector.scores[finetuning.HELD_OUT]
    if new["auc"] <= old["auc"]:
        log.warning("no_gain", advice="The new bundle is no better on the held-out rows.")
    print_json({"old": {"model": source.name, **old}, "new": {"model": bundle.name, **new}})


def calibrate(
    file: Path | None = None,
    /,
    *,
    out: Path,
    base_rate: Share | None = None,
    precision: Share | None = None,
    files: FileSettings = FileSettings(),
    wikis: WikiSettings = WikiSettings(),
    models: ModelSettings = ModelSettings(),
) -> None:
    """Write a copy of a bundle whose probabilities and threshold suit your feed.

    Parameters
    ----------
    file
        A labelled sample of the feed, as for `rdvi finetune`.
    out
        The folder of the new bundle.
    base_rate
        The share of the feed that is ironic, such as 0.1. The default is the sample's.
    precision
        The share of flagged comments that should be ironic, such as 0.8. It needs a sample.
    """
    if not file and (precision or not base_rate):
        raise SetupError("Give --base-rate, or a labelled sample, which --precision needs too.")
    refuse_to_overwrite(out)
    bundle, rows = _bundle_for(file, files, models)
    rate = base_rate or round(sum(row.ironic for row in rows) / len(rows), 4)
    bundle = bundle.changed(detector=at_base_rate(bundle.detector, rate)).with_detector(scores={})
    if rows:
        with needs_extra("train"):
            from rdvi.training import bundling, calibration
            from rdvi.training.evaluation import label_sets
        warn_without_wiki(wikis)
        serve, sample = server_of(models, wikis), {"sample": rows}
        if precision:
            labelled = label_sets(serve, bundle, sample)["sample"]
            threshold = calibration.threshold_for(precision, labelled, rate)
            bundle = bundle.with_detector(threshold=threshold)
        bundle = bundling.scored(bundle, sample, serve)
    bundle = bundle.copied(out).save()
    summary = {"model": bundle.name, "base_rate": rate, "threshold": bundle.detector.threshold}
    print_json(summary | bundle.detector.scores)


def _bundle_for(
    file: Path | None, files: FileSettings, models: ModelSettings
) -> tuple[Bundle, list[Row]]:
    """That of the language that most rows are in, with those rows. Without any, the first one."""
    bundles = models.bundles()
    found = files.read(file, list(bundles)) if file else {each: [] for each in bundles}
    language, rows = next(iter(found.items()))
    return bundles[language], rows
