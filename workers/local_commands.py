"""`rdvi label`, `wiki import`, `prepare` and `export`, which need no server."""

import re
import sys
from pathlib import Path
from typing import Annotated, get_args

import structlog
from cyclopts import Parameter

from rdvi.assembly import assemble, hardware, warn_without_wiki
from rdvi.errors import SetupError
from rdvi.language import primary
from rdvi.models import prepare as preparing
from rdvi.models import repository
from rdvi.models.bundle import Role, open_bundles
from rdvi.models.engines import RankerEngine
from rdvi.models.weights import standing_on
from rdvi.settings import EngineSettings, ModelSettings, Seconds, TritonSettings, WikiSettings
from workers.label import Files, label_file
from workers.settings import FieldSettings

Input = Annotated[Path, Parameter(allow_leading_hyphen=True)]

log = structlog.get_logger()


async def label(
    file: Input,
    /,
    *,
    news: Input | None = None,
    rejects: Path | None = None,
    encoding: str = "utf-8",
    wikis: WikiSettings = WikiSettings(),
    fields: FieldSettings = FieldSettings(),
    models: ModelSettings = ModelSettings(),
    triton: TritonSettings = TritonSettings(),
) -> int:
    """Label a file of comments, and write the labels to standard output as JSON Lines.

    It exits with 0, or 1 if some rows were rejected, or 2 if it could not run.

    Parameters
    ----------
    file
        JSON Lines or CSV. `-` is standard input.
    news
        The stories that the comments name, as JSON Lines or CSV.
    rejects
        Write a dead letter here for each rejected row.
    encoding
        Of both files, such as gb18030.
    """
    warn_without_wiki(wikis)
    async with assemble(models.bundles(), models, wikis, triton) as pipeline:
        files = Files(file, news, rejects, encoding)
        return min(await label_file(pipeline, files, fields, sys.stdout.buffer), 1)


def import_wiki(
    dump: tuple[Path, ...],
    /,
    *,
    lang: str,
    store: Path,
    vector_seconds: Seconds = 600,
    models: EngineSettings = EngineSettings(),
) -> None:
    """Build a wiki store. If that fails, an older store at the same path stays whole.

    Parameters
    ----------
    dump
        Wikimedia's CirrusSearch dump or plain JSON Lines: files, compressed or not, or a folder.
    lang
        The pages' language, such as zh.
    store
        The file to write.
    vector_seconds
        How long to spend on sentence vectors, for the most popular pages first.
    """
    from rdvi.wiki import importer

    bundles = open_bundles(models.model)
    if not re.fullmatch("[a-z]{2,3}", language := primary(lang) or ""):
        raise SetupError(f"--lang takes a language's code, such as zh or en, not {lang!r}.")
    ranker = RankerEngine(bundles[language], hardware(models)) if language in bundles else None
    if not ranker:
        log.warning("no_vectors", reason=f"there is a model only for {', '.join(bundles)}")
    imported = importer.import_wiki(dump, store, language, ranker, vector_seconds)
    log.info("wiki_imported", store=str(store), **imported._asdict())


def prepare(
    *, model: tuple[Path, ...] = (), lang: tuple[str, ...] = (), base: tuple[Path, ...] = ()
) -> None:
    """Merge and quantize the models into the cache now, rather than at their first use.

    Parameters
    ----------
    model
        A bundle to use in place of the shipped one of its language. Repeats.
    lang
        Only this language. Repeats.
    base
        A folder with a copy of a base model, for a machine that cannot reach Hugging Face. Only
        the languages that stand on it are prepared. Repeats.
    """
    bundles = list(open_bundles(model, lang).values())
    copies = {each.name: folder for folder in base for each in standing_on(folder, bundles)}
    for bundle in (each for each in bundles if each.name in copies or not base):
        for role in get_args(Role):
            folder = preparing.prepare(bundle, role, base=copies.get(bundle.name))
            log.info("model_prepared", model=bundle.name, role=role, folder=str(folder))


def export(folder: Path, /, *, model: tuple[Path, ...] = ()) -> None:
    """Put bundles into a Triton model repository, as a new version of its two models.

    Parameters
    ----------
    folder
        The repository. It is created if it does not exist.
    model
        A bundle to use in place of the shipped one of its language. Repeats.
    """
    bundles = open_bundles(model).values()
    version = repository.export(bundles, folder)
    names = [bundle.name for bundle in bundles]
    log.info("exported", repository=str(folder), version=version, models=names)
