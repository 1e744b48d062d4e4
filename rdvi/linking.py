"""From the names in a batch of texts to their pages, through each source in turn."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

from rdvi.entities import link, read
from rdvi.taggers.reading import Mention
from rdvi.turns import in_turns
from rdvi.wiki.own import Edition, OwnPages
from rdvi.wiki.pages import Found, Page, Wiki

_read_context = lru_cache(maxsize=4096)(read)
_NO_OWN_PAGES = Edition([])


class Subject(NamedTuple):
    """What knowledge is sought for. `names` come from the story's body."""

    text: str
    context: str = ""
    names: tuple[str, ...] = ()


class Entity(NamedTuple):
    name: str
    page: Page
    in_comment: bool


class Linked(NamedTuple):
    entities: list[Entity]
    keywords: tuple[str, ...]
    nouns: tuple[str, ...]
    # The lookup of one of its names failed.
    incomplete: bool


class Linker:
    def __init__(self, wikis: Sequence[Wiki], own: OwnPages | None) -> None:
        self._wikis = wikis
        self._own = own

    async def link(self, language: str, subjects: Sequence[Subject]) -> list[Linked]:
        own = await self._own_pages()
        readings = [_read(subject, language, own) async for subject in in_turns(subjects)]
        names = [{mention.name for text in texts for mention in text} for texts, *_ in readings]
        pages = {name: own.titled(language, name) for name in set().union(*names)}
        wanted = {name for name, page in pages.items() if not page}
        found, failed = await self._ask(wanted, lambda wiki, rest: wiki.lookup(language, rest))
        # A title in any source beats a guess, and a failed lookup may have hidden one.
        unknown = wanted - found.keys() - failed
        guessed, _ = await self._ask(unknown, lambda wiki, rest: wiki.guess(language, rest))
        pages |= {name: each[0] for name, each in _replaced(found | guessed, language, own).items()}

        def target_of(name: str) -> tuple[str, Page] | None:
            return (name, page) if (page := pages[name]) else None

        return [
            Linked(
                [
                    Entity(name, page, in_comment=position == 0)
                    for position, text in enumerate(texts)
                    for name, page in link(text, target_of)
                ],
                keywords,
                nouns,
                incomplete=not failed.isdisjoint(asked),
            )
            for (texts, keywords, nouns), asked in zip(readings, names, strict=True)
        ]

    async def search(self, language: str, texts: set[str]) -> tuple[Found, set[str]]:
        """The hits for each text, and the texts whose search failed."""
        hits, failed = await self._ask(texts, lambda wiki, rest: wiki.search(language, rest))
        return _replaced(hits, language, await self._own_pages()), failed

    async def _own_pages(self) -> Edition:
        return await asyncio.to_thread(self._own.current) if self._own else _NO_OWN_PAGES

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


def _read(
    subject: Subject, language: str, own: Edition
) -> tuple[list[Sequence[Mention]], tuple[str, ...], tuple[str, ...]]:
    """The mentions in comment, context and story's body, then the keywords and the nouns."""
    comment, context = read(subject.text), _read_context(subject.context)
    texts: list[Sequence[Mention]] = [
        (*own.mentions(language, subject.text), *comment.mentions),
        (*own.mentions(language, subject.context), *context.mentions),
        *([Mention(name, 0, len(name))] for name in subject.names),
    ]
    return texts, comment.keywords + context.keywords, comment.nouns + context.nouns


def _replaced(found: Found, language: str, own: Edition) -> Found:
    """The operator's page also stands in for one that a redirect or a search led to."""
    return {
        query: tuple(own.titled(language, page.title) or page for page in pages)
        for query, pages in found.items()
    }
