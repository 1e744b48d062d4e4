"""The paper's retrieval stage: from a text and its context to entities, pages and evidence."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

from rdvi.entities import Mention, link, mentions
from rdvi.events import Evidence
from rdvi.models.answers import Models
from rdvi.models.manifest import Retrieval
from rdvi.ranking import Query, Ranking
from rdvi.wiki.pages import Found, Page, Wiki

_MAX_PAGES = 6

_context_mentions = lru_cache(maxsize=4096)(mentions)


class Subject(NamedTuple):
    """What knowledge is sought for. `names` come from the story's body."""

    text: str
    context: str = ""
    names: tuple[str, ...] = ()

    def mentions(self) -> list[Sequence[Mention]]:
        from_body = ([Mention(name, 0, len(name))] for name in self.names)
        return [mentions(self.text), _context_mentions(self.context), *from_body]


class Knowledge(NamedTuple):
    entities: list[str]
    evidence: list[Evidence]
    wiki_unavailable: bool


class Retriever:
    def __init__(self, wikis: Sequence[Wiki], models: Models) -> None:
        self._wikis = wikis
        self._ranking = Ranking(models)

    async def retrieve(
        self, language: str, subjects: Sequence[Subject], settings: Retrieval
    ) -> list[Knowledge]:
        if not self._wikis:
            return [Knowledge([], [], wiki_unavailable=False) for _ in subjects]
        linked = await self.link(language, subjects)
        texts = [f"{subject.text}\n{subject.context}" for subject in subjects]
        nameless = {text for text, (pages, _) in zip(texts, linked, strict=True) if not pages}
        hits, failed = await self._ask(nameless, lambda wiki, rest: wiki.search(language, rest))
        queries = [
            Query(subject.text, subject.context, pages[:_MAX_PAGES], settings.min_score)
            if pages
            else Query(subject.text, subject.context, hits.get(text, ()), settings.min_search_score)
            for subject, text, (pages, _) in zip(subjects, texts, linked, strict=True)
        ]
        ranked = await self._ranking.top_segments(language, queries, settings)
        return [
            Knowledge([page.title for page in pages], evidence, incomplete or text in failed)
            for text, (pages, incomplete), evidence in zip(texts, linked, ranked, strict=True)
        ]

    async def link(
        self, language: str, subjects: Sequence[Subject]
    ) -> list[tuple[list[Page], bool]]:
        """Each subject's pages, and whether the lookup of one of its names failed."""
        mentioned = await asyncio.to_thread(lambda: [subject.mentions() for subject in subjects])
        names = [{mention.name for text in texts for mention in text} for texts in mentioned]
        found, failed = await self._ask(
            set().union(*names), lambda wiki, rest: wiki.lookup(language, rest)
        )
        page_of = {name: pages[0] for name, pages in found.items()}.get
        return [
            (
                list(dict.fromkeys(page for text in texts for page in link(text, page_of))),
                not failed.isdisjoint(own),
            )
            for texts, own in zip(mentioned, names, strict=True)
        ]

    async def _ask(
        self, queries: set[str], ask: Callable[[Wiki, Collection[str]], Awaitable[Found]]
    ) -> tuple[Found, set[str]]:
        """Each source gets what the earlier ones could not answer. Also returns what failed."""
        found: Found = {}
        failed: set[str] = set()
        for wiki in self._wikis:
            if rest := queries - found.keys():
                answers = await ask(wiki, sorted(rest))
                failed |= rest - answers.keys()
                found |= {query: pages for query, pages in answers.items() if pages}
        return found, failed
