"""`rdvi train ranker` and `rdvi train detector`."""

from pathlib import Path

from rdvi.assembly import HOW_TO_GET_A_WIKI, server_of
from rdvi.errors import SetupError, needs_extra
from rdvi.models.bundle import DEFAULT_LANGUAGE, open_bundles
from rdvi.models.prepare import cache_folder
from rdvi.settings import Count, ModelSettings, Positive, WikiSettings
from rdvi.training.presets import load_preset
from rdvi.wiki.dump import read_articles
from workers.training_data import FileSettings, print_json, prose, refuse_to_overwrite


def train_ranker(
    dump: tuple[Path, ...],
    /,
    *,
    out: Path,
    preset: tuple[str, ...] = (DEFAULT_LANGUAGE,),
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
        A shipped preset, or a JSON file that names the base model. Later ones change earlier ones.
    layers
        How many of the base model's first layers to keep.
    sentences
        How many sentences to sample.
    """
    with needs_extra("train"):
        from rdvi.training import ranker
    refuse_to_overwrite(out)
    recipe = ranker.RankerRecipe(tuple(range(layers)), sentences, batch_size, learning_rate, seed)
    ranker.train_ranker((text for _, text in read_articles(dump)), load_preset(preset), recipe, out)


def train_detector(
    *,
    data: Path,
    out: Path,
    dev: Path | None = None,
    ranker: Path | None = None,
    preset: tuple[str, ...] = (DEFAULT_LANGUAGE,),
    layers: Count | None = None,
    epochs: Count | None = None,
    batch_size: Count | None = None,
    learning_rate: Positive | None = None,
    lora_rank: Count | None = None,
    seed: int = 0,
    work: Path | None = None,
    wikis: WikiSettings = WikiSettings(),
    files: FileSettings = FileSettings(),
) -> None:
    """Train the prompt model through the serving pipeline, and score it. Run it again to resume.

    Parameters
    ----------
    data
        A folder of public sets, or a labelled CSV or JSON Lines file.
    out
        The folder of the new bundle.
    dev
        Beside a labelled file, the rows to calibrate on. Otherwise a fifth is set aside.
    ranker
        The bundle whose ranker and base model it gets. The default is the shipped one.
    preset
        A shipped preset or a JSON file. Later ones change earlier ones.
    layers
        How many of the base model's first layers to keep. This and the next four change the preset.
    work
        Where checkpoints and finished steps are kept. The default is in the cache.
    """
    with needs_extra("train"):
        from rdvi.training.bundling import build_bundle
    if not wikis.wiki:
        raise SetupError(f"Training needs --wiki. {HOW_TO_GET_A_WIKI}")
    refuse_to_overwrite(out)
    flags = {
        "layers": layers and list(range(layers)),
        "epochs": epochs,
        "batch_size": batch_size,
        "learning_rate": learning_rate,
        "lora_rank": lora_rank,
    }
    recipe = {name: value for name, value in flags.items() if value}
    chosen = load_preset(preset).changed({"recipe": recipe, "retrieval": wikis.retrieval()})
    language = chosen.language
    if not (source := open_bundles([ranker] if ranker else []).get(language)):
        raise SetupError(f"There is no ranker for {language}: see `rdvi train ranker`.")
    bundle = build_bundle(
        source,
        *files.sets(data, dev, language),
        prose(data, language),
        serve=server_of(ModelSettings(device="cpu"), wikis),
        preset=chosen,
        seed=seed,
        work=work or cache_folder() / "training",
        out=out,
    )
    print_json({"model": bundle.name, **bundle.detector.scores})
