"""A pipeline, put together from settings."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import structlog

from rdvi.errors import SetupError
from rdvi.models.answers import Models
from rdvi.models.bundle import Bundle, loaded_first
from rdvi.models.engines import Hardware
from rdvi.models.local import LocalModels
from rdvi.models.prepare import cache_folder
from rdvi.pipeline import Pipeline
from rdvi.settings import EngineSettings, ModelSettings, TritonSettings, WikiSettings
from rdvi.wiki.own import OwnPages
from rdvi.wiki.store import Store

if TYPE_CHECKING:
    from rdvi.wiki.live import LiveWiki

HOW_TO_GET_A_WIKI = (
    "Build a store with `rdvi wiki import DUMP --lang zh --store PATH` and pass --wiki PATH, "
    "or pass a MediaWiki's URL, or --wiki off."
)

_WIKI_WAIT_SECONDS = 60
# For whatever labels while someone waits.
SHORT_WIKI_WAIT_SECONDS = 3

log = structlog.get_logger()


def hardware(settings: EngineSettings) -> Hardware:
    return Hardware.chosen(settings.device, settings.memory_mb)


def assemble(
    bundles: Mapping[str, Bundle],
    models: ModelSettings,
    wikis: WikiSettings,
    triton: TritonSettings | None = None,
    *,
    wiki_wait: float = _WIKI_WAIT_SECONDS,
) -> Pipeline:
    """Call it inside the event loop that will use it."""
    return Pipeline(
        bundles,
        [open_wiki(source, wikis, wiki_wait) for source in wikis.sources],
        open_models(bundles, models, triton),
        own_pages=OwnPages(wikis.own_pages.expanduser()) if wikis.own_pages else None,
        retrieval=wikis.retrieval(),
        loaded_first=loaded_first(bundles, models.lang),
    )


def server_of(
    models: ModelSettings, wikis: WikiSettings, triton: TritonSettings | None = None
) -> Callable[[Bundle], Pipeline]:
    """For commands that try several bundles of one language in turn."""
    return lambda bundle: assemble({bundle.manifest.language: bundle}, models, wikis, triton)


def warn_without_wiki(wikis: WikiSettings) -> None:
    if not wikis.wiki and not wikis.own_pages:
        log.warning("no_wiki", advice=f"Labels will have no evidence. {HOW_TO_GET_A_WIKI}")


def open_models(
    bundles: Mapping[str, Bundle], local: ModelSettings, remote: TritonSettings | None
) -> Models:
    if not remote or not remote.triton:
        return LocalModels(bundles, hardware(local))
    from rdvi.models.triton import TritonModels, TritonTls

    files = (remote.triton_ca, remote.triton_cert, remote.triton_key)
    return TritonModels(
        remote.triton, TritonTls(*files) if remote.triton_tls or any(files) else None
    )


def open_wiki(
    source: str, settings: WikiSettings, default_wait: float = _WIKI_WAIT_SECONDS
) -> "Store | LiveWiki":
    if "://" not in source:
        return Store(Path(source).expanduser())
    if not source.lower().startswith(("http://", "https://")):
        raise SetupError("A wiki's URL starts with https:// or http://.")
    from rdvi.wiki.live import LiveOptions, LiveWiki

    options = LiveOptions(
        cache=cache_folder() / "live-wiki" / "answers.db",
        wait_seconds=default_wait if settings.wiki_wait is None else settings.wiki_wait,
        contact=settings.wiki_contact,
        search=settings.wiki_search,
        requests_per_minute=settings.wiki_rate,
        replicas=settings.replicas,
    )
    return LiveWiki(source, options)
