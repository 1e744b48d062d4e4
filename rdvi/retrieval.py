"""The paper's retrieval stage: from a text and its context to entities, pages and evidence."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from rdvi import meters
from rdvi.events import Evidence
from rdvi.linking import Linked, Linker, Subject
from rdvi.models.answers import Models
from rdvi.models.manifest import Retrieval
from rdvi.ranking import Query, Ranking
from rdvi.turns import in_turns
from rdvi.wiki.own import OwnPages
from rdvi.wiki.pages import Page, Wiki
from rdvi.words import terms, words

_MAX_PAGES = 6


class Knowledge(NamedTuple):
    entities: list[str]
    evidence: list[Evidence]
    wiki_unavailable: bool


class Retriever:
    def __init__(self, wikis: Sequence[Wiki], own: OwnPages | None, models: Models) -> None:
        self._has_sources = bool(wikis or own)
        self.linker = Linker(wikis, own)
        self._ranking = Ranking(models)

    async def retrieve(
        self, language: str, subjects: Sequence[Subject], settings: Retrieval
    ) -> list[Knowledge]:
        if not self._has_sources or not settings.top_k:
            return [Knowledge([], [], wiki_unavailable=False) for _ in subjects]
        with meters.timed("entities"):
            linked = await self.linker.link(language, subjects)
        if settings.names_from != "both":
            wanted = settings.names_from == "comment"
            linked = [
                each._replace(entities=[e for e in each.entities if e.in_comment == wanted])
                for each in linked
            ]
        texts = [f"{subject.text}\n{subject.context}" for subject in subjects]
        nameless = {text for text, each in zip(texts, linked, strict=True) if not each.entities}
        with meters.timed("search"):
            hits, failed = await self.linker.search(language, nameless)
        queries = [
            _query(subject, each, hits.get(text, ()), settings)
            async for subject, each, text in in_turns(zip(subjects, linked, texts, strict=True))
        ]
        ranked = await self._ranking.top_segments(language, queries, settings)
        return [
            Knowledge(
                list(dict.fromkeys(entity.page.title for entity in each.entities)),
                evidence,
                wiki_unavailable=each.incomplete or text in failed,
            )
            for text, each, evidence in zip(texts, linked, ranked, strict=True)
        ]


def _query(subject: Subject, linked: Linked, hits: Sequence[Page], settings: Retrieval) -> Query:
    # The operator wrote a page for just this phrase, so it needs no further sign of relevance.
    meant = [each for each in linked.entities if each.page.own and each.in_comment]
    entities = meant or sorted(linked.entities, key=lambda each: not each.page.own)
    pages: dict[Page, frozenset[str]] = dict.fromkeys(() if entities else hits, frozenset())
    for name, page, _ in entities:
        pages[page] = pages.get(page, frozenset()) | _terms_of(name)
    min_overlap = settings.min_overlap if entities else settings.min_search_overlap
    return Query(
        subject.text,
        subject.context,
        list(dict.fromkeys(terms(linked.keywords))),
        frozenset(terms(linked.nouns)),
        dict(islice(pages.items(), _MAX_PAGES)),
        0 if meant else min_overlap,
    )


@lru_cache(maxsize=4096)
def _terms_of(name: str) -> frozenset[str]:
    return frozenset({name, *terms(words(name))})
