"""`rdvi train ranker`, `rdvi train detector` and `rdvi evaluate`."""

from pathlib import Path

import orjson

from rdvi.errors import SetupError, needs_extra
from rdvi.models.bundle import Bundle, open_bundles
from rdvi.training.datasets import load_sets
from rdvi.training.languages import load_preset
from rdvi.wiki.dump import read_articles
from workers.assembly import HOW_TO_GET_A_WIKI, assemble
from workers.settings import Count, ModelSettings, Positive, TritonSettings, WikiSettings


def train_ranker(
    dump: tuple[Path, ...],
    /,
    *,
    out: Path,
    preset: str = "zh",
    layers: Count = 1,
    sentences: Count = 12800,
    batch_size: Count = 64,
    learning_rate: Positive = 5e-4,
    seed: int = 0,
) -> None:
    """Train SimCSE on sentences of a wiki dump. Run it again to resume.

    Parameters
    ----------
    dump
        What `rdvi wiki import` reads.
    out
        The folder of the new bundle.
    preset
        A shipped language, or a JSON file that names the base model, template and label words.
    layers
        How many of the base model's first layers to keep.
    sentences
        How many sentences to sample.
    """
    with needs_extra("train"):
        from rdvi.training import ranker
    _refuse_to_overwrite(out)
    recipe = ranker.RankerRecipe(tuple(range(layers)), sentences, batch_size, learning_rate, seed)
    ranker.train_ranker((text for _, text in read_articles(dump)), load_preset(preset), recipe, out)


async def train_detector(
    *,
    data: Path,
    out: Path,
    ranker: Path | None = None,
    preset: str = "zh",
    layers: Count = 6,
    epochs: Count = 4,
    batch_size: Count = 32,
    learning_rate: Positive = 5e-4,
    lora_rank: Count = 16,
    seed: int = 0,
    wikis: WikiSettings = WikiSettings(),
) -> None:
    """Train the prompt model through the serving pipeline, and score it. Run it again to resume.

    Parameters
    ----------
    data
        A folder that holds `tosarcasm/`, `ciron/` or both, each with its train and dev files.
    out
        The folder of the new bundle.
    ranker
        The bundle whose ranker it gets. The default is the shipped one.
    preset
        A shipped language, or a JSON file that names the base model, template and label words.
    layers
        How many of the base model's first layers to keep.
    """
    with needs_extra("train"):
        from rdvi.training.bundling import build_bundle
        from rdvi.training.detector import DetectorRecipe
    if not wikis.wiki:
        raise SetupError(f"Training needs --wiki. {HOW_TO_GET_A_WIKI}")
    _refuse_to_overwrite(out)
    language = load_preset(preset)
    if not (source := open_bundles([ranker] if ranker else []).get(language.language)):
        raise SetupError(f"There is no ranker for {language.language}: see `rdvi train ranker`.")
    retrieval = language.retrieval.model_copy(update=wikis.retrieval())
    bundle = await build_bundle(
        source,
        load_sets(data, "train"),
        load_sets(data, "dev"),
        serve=lambda each: assemble({language.language: each}, ModelSettings(), wikis),
        preset=language.model_copy(update={"retrieval": retrieval}),
        recipe=DetectorRecipe(
            tuple(range(layers)), epochs, batch_size, learning_rate, lora_rank, seed
        ),
        out=out,
    )
    _print({"model": bundle.name, **bundle.detector.scores})


async def evaluate(
    *,
    data: Path,
    split: str = "dev",
    wikis: WikiSettings = WikiSettings(),
    models: ModelSettings = ModelSettings(),
    triton: TritonSettings = TritonSettings(),
) -> None:
    """Score the models as they are served, and print the scores as JSON.

    Parameters
    ----------
    data
        A folder that holds `tosarcasm/`, `ciron/` or both.
    split
        The name of the files to score.
    """
    with needs_extra("train"):
        from rdvi.training.evaluation import label_sets, score
    if not wikis.wiki:
        raise SetupError(f"Scores depend on the wiki, so name one. {HOW_TO_GET_A_WIKI}")
    sets = load_sets(data, split)
    async with assemble(open_bundles(models.model), models, wikis, triton) as pipeline:
        labelled = await label_sets(pipeline, sets)
    used = sorted({label.model for each in labelled.values() for label in each.labels})
    _print({"model": ", ".join(used), **{name: score(each) for name, each in labelled.items()}})


def _refuse_to_overwrite(out: Path) -> None:
    if (out / "manifest.json").exists() and Bundle.open(out).manifest.detector:
        raise SetupError(f"{out} already holds a trained bundle. Choose another --out.")


def _print(scores: object) -> None:
    print(orjson.dumps(scores, option=orjson.OPT_INDENT_2).decode())
