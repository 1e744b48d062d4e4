"""`rdvi doctor`'s checks of bundles, models and knowledge."""

from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing
from typing import Literal, NamedTuple

from rdvi.assembly import HOW_TO_GET_A_WIKI, open_models, open_wiki
from rdvi.errors import SetupError, UnavailableError
from rdvi.models.bundle import Bundle
from rdvi.prompt import Question
from rdvi.settings import ModelSettings, TritonSettings, WikiSettings
from rdvi.wiki.own import OwnPages
from rdvi.wiki.store import FORMAT_VERSION, Store


class Finding(NamedTuple):
    level: Literal["ok", "warning", "failed"]
    part: str
    fact: str
    remedy: str = ""


async def check_models(
    bundles: Mapping[str, Bundle], local: ModelSettings, remote: TritonSettings
) -> AsyncIterator[Finding]:
    part = "triton" if remote.triton else "model"
    async with aclosing(open_models(bundles, local, remote)) as models:
        for language, bundle in bundles.items():
            try:
                await models.encode(language, ["ok"])
                (verdict,) = await models.detect(language, [Question("ok")])
            except UnavailableError as error:
                remedy = (
                    "Start Triton on a repository from `rdvi export`, and give its gRPC port "
                    "(8001, not 8000). Its log says why a model does not load."
                )
                yield Finding("failed", part, f"{language}: {error}", remedy)
                continue
            if verdict.model == bundle.name:
                yield Finding("ok", part, f"{verdict.model} answers")
            else:
                fact = f"it serves {verdict.model}, and retrieval here follows {bundle.name}"
                remedy = "Unless a rollout is under way, give Triton and the workers one --model."
                yield Finding("warning", part, fact, remedy)


async def check_knowledge(
    bundles: Mapping[str, Bundle], settings: WikiSettings
) -> AsyncIterator[Finding]:
    if not settings.wiki:
        yield Finding("failed", "wiki", "a worker does not start without --wiki", HOW_TO_GET_A_WIKI)
    uncovered = set(bundles) if settings.sources else set()
    for source in settings.sources:
        try:
            async with aclosing(open_wiki(source, settings)) as wiki:
                if isinstance(wiki, Store):
                    uncovered.discard(wiki.language)
                    yield _store(source, wiki, bundles.get(wiki.language))
                else:
                    uncovered.discard(language := await wiki.language())
                    yield Finding("ok", "wiki", f"the live wiki answers, in {language}")
        except UnavailableError as error:
            remedy = "Give the address of api.php or its folder, and let this machine reach it."
            yield Finding("failed", "wiki", str(error), remedy)
        except SetupError as error:
            yield Finding("failed", "wiki", str(error))
    for language in sorted(uncovered):
        remedy = f"Add a store from `rdvi wiki import --lang {language}`, or limit --lang."
        yield Finding("warning", "wiki", f"comments in {language} get no evidence", remedy)
    if settings.own_pages:
        OwnPages(settings.own_pages.expanduser())
        yield Finding("ok", "wiki", f"{settings.own_pages} is valid")


def _store(source: str, store: Store, bundle: Bundle | None) -> Finding:
    if not bundle:
        return Finding("warning", "wiki", f"{source} is in {store.language}, which is not served")
    if store.ranker != bundle.version("ranker") or store.version < FORMAT_VERSION:
        fact = f"{source} works, but slowly: it is from an older release or another ranker"
        return Finding("warning", "wiki", fact, "Run `rdvi wiki import` again, with this --model.")
    return Finding("ok", "wiki", f"{source} is ready, in {store.language}")
