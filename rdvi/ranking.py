"""Choosing segments: BM25 finds the sentences that are on topic, and SimCSE helps to rank them."""

import asyncio
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from rdvi import bm25, meters
from rdvi.entities import is_place
from rdvi.events import Evidence
from rdvi.models.answers import Models
from rdvi.models.manifest import Retrieval
from rdvi.segments import Span, anchors, postings, segment, sentences
from rdvi.turns import in_turns
from rdvi.wiki.pages import Page

Vector = NDArray[np.float16]

_SHORTLIST = 8
# The BM25 score that counts as much as a cosine of 1.
_BM25_SCALE = 8
_LONG_PAGE_SENTENCES = 20
_INDEXED_CHARS = 2_000_000
# A longer page would hold up the event loop.
_QUICKLY_INDEXED_CHARS = 5000
_CACHED_VECTORS = 50_000


class Query(NamedTuple):
    text: str
    context: str
    keywords: Sequence[str]
    nouns: frozenset[str]
    # Each page, with the terms of the names that led to it. A search hit has none.
    pages: Mapping[Page, frozenset[str]]
    min_overlap: float


def _stored_postings(page: Page) -> bm25.Postings | None:
    return page.encoded.postings if page.encoded else None


class _Sentences:
    """One page's sentences, searchable."""

    def __init__(self, page: Page) -> None:
        self.page = page
        self.spans = page.encoded.spans if page.encoded else sentences(page.text)
        self.anchors = list(range(len(self.spans))) if page.own else anchors(self.spans)
        self._starts = [self.spans[anchor][0] for anchor in self.anchors]
        self.index = bm25.Index(
            _stored_postings(page) or postings(page.text, self.spans, self.anchors)
        )

    @cached_property
    def is_place(self) -> bool:
        return not self.page.own and is_place(self.page.title, self.page.text)

    def text(self, index: int) -> str:
        start, end = self.spans[index]
        return self.page.text[start:end]

    def segment(self, anchor: int, settings: Retrieval) -> Span:
        return segment(self.spans, anchor, window=settings.window, max_chars=settings.max_chars)

    def anchors_around(self, anchor: int, settings: Retrieval) -> tuple[int, int]:
        """The run of indexed sentences in an anchor's segment."""
        start, end = self.segment(anchor, settings)
        return bisect_left(self._starts, start), bisect_left(self._starts, end)

    def stored(self, ranker: str) -> NDArray[np.float16] | None:
        encoded = self.page.encoded
        return encoded.vectors.rows if encoded and encoded.vectors.ranker == ranker else None


class _Candidate(NamedTuple):
    owner: _Sentences
    anchor: int
    bm25: float
    # It is on topic however unlike the comment it reads.
    certain: bool


class Ranking:
    def __init__(self, models: Models) -> None:
        self._models = models
        self._sentences: LRUCache[Page, _Sentences] = LRUCache(
            _INDEXED_CHARS, lambda each: len(each.page.text) + 200
        )
        self._vectors: LRUCache[tuple[str, str], Vector] = LRUCache(_CACHED_VECTORS)

    async def top_segments(
        self, language: str, queries: Sequence[Query], settings: Retrieval
    ) -> list[list[Evidence]]:
        with meters.timed("shortlist"):
            shortlists = [
                self._shortlist(query, await self._indexed(query.pages), settings)
                async for query in in_turns(queries)
            ]
        asked = [index for index, shortlist in enumerate(shortlists) if shortlist]
        scores = {
            index: np.array([each.bm25 for each in shortlists[index]]) / _BM25_SCALE
            for index in asked
        }
        if asked and settings.ranking != "bm25":
            with meters.timed("ranker"):
                pairs = [(queries[index], shortlists[index]) for index in asked]
                cosines = await self._cosines(language, pairs)
            for index, cosine in zip(asked, cosines, strict=True):
                alike = (cosine >= settings.min_similarity) | [c.certain for c in shortlists[index]]
                lexical = scores[index] if settings.ranking == "combined" else 0
                scores[index] = np.where(alike, cosine + lexical, -np.inf)
        return [
            _best(shortlist, scores[index], settings) if shortlist else []
            for index, shortlist in enumerate(shortlists)
        ]

    async def _indexed(self, pages: Iterable[Page]) -> list[_Sentences]:
        found = []
        for page in pages:
            if not (indexed := self._sentences.get(page)):
                slow = len(page.text) > _QUICKLY_INDEXED_CHARS and not _stored_postings(page)
                indexed = await asyncio.to_thread(_Sentences, page) if slow else _Sentences(page)
                self._sentences[page] = indexed
            found.append(indexed)
        return found

    def _shortlist(
        self, query: Query, pages: Sequence[_Sentences], settings: Retrieval
    ) -> list[_Candidate]:
        """The best sentences on topic. Ties go to the opening ones, which say what a subject is."""
        # SimCSE alone is the paper's method, and reads every sentence.
        limit = None if settings.ranking == "simcse" else _SHORTLIST * settings.top_k
        matches = {page: page.index.matches(query.keywords) for page in pages}
        rarities = bm25.rarities(list(matches.values()))
        candidates = [
            candidate
            for (page, found), names in zip(matches.items(), query.pages.values(), strict=True)
            for candidate in _on_topic(page, found, names, query, rarities, limit)
        ]
        # The opening sentences stay, in case SimCSE turns all the others down.
        candidates.sort(key=lambda each: -each.bm25)
        kept = [
            each
            for rank, each in enumerate(candidates)
            if limit is None or rank < limit or (each.certain and query.min_overlap)
        ]
        if settings.ranking != "combined":
            return kept
        # The model reads the whole segment, so the terms around an anchor count too.
        return [
            _Candidate(
                owner,
                anchor,
                score + matches[owner].coverage(rarities, *owner.anchors_around(anchor, settings)),
                certain,
            )
            for owner, anchor, score, certain in kept
        ]

    async def _cosines(
        self, language: str, asked: Sequence[tuple[Query, Sequence[_Candidate]]]
    ) -> list[NDArray[np.float64]]:
        comments = await self._models.encode(language, [query.text for query, _ in asked])
        ranker = comments.ranker
        recurring = {query.context for query, _ in asked if query.context} | {
            owner.text(anchor)
            for _, shortlist in asked
            for owner, anchor, *_ in shortlist
            if owner.stored(ranker) is None
        }
        vectors = await self._recurring_vectors(language, recurring, ranker)

        def vector_of(candidate: _Candidate) -> Vector:
            owner, anchor, *_ = candidate
            stored = owner.stored(ranker)
            return vectors[owner.text(anchor)] if stored is None else stored[anchor]

        cosines = []
        async for (query, shortlist), comment in in_turns(zip(asked, comments.rows, strict=True)):
            # The paper encodes text and context as one. Apart, a headline is encoded once.
            sought = comment.astype(np.float64)
            if query.context:
                sought += vectors[query.context]
                sought /= np.linalg.norm(sought)
            cosines.append(np.array(list(map(vector_of, shortlist)), np.float64) @ sought)
        return cosines

    async def _recurring_vectors(
        self, language: str, texts: set[str], ranker: str
    ) -> dict[str, Vector]:
        found = {
            text: self._vectors[ranker, text] for text in texts if (ranker, text) in self._vectors
        }
        meters.LOOKUPS["vectors"].inc(len(texts))
        if missing := sorted(texts - found.keys()):
            meters.MISSES["vectors"].inc(len(missing))
            fresh = await self._models.encode(language, missing, ranker)
            for text, vector in zip(missing, fresh.rows, strict=True):
                found[text] = self._vectors[ranker, text] = vector.copy()
        return found


def _on_topic(
    page: _Sentences,
    matches: bm25.Matches,
    names: frozenset[str],
    query: Query,
    rarities: bm25.Rarities,
    limit: int | None,
) -> list[_Candidate]:
    topics = {t: rarities[t] for t in matches.holders if t in query.nouns and t not in names}
    # A short page offers few matches by chance, unless a search chose it for them.
    share = min(1, (1 + page.index.size / _LONG_PAGE_SENTENCES) / 2) if names else 1
    needed = share * query.min_overlap
    # Who or what a name stands for is on topic. A place is mostly where things happen.
    opening = bool(page.anchors) and (not needed or (bool(names) and not page.is_place))
    eligible = [0] * opening
    # Most pages have too few of the nouns for any sentence to reach it.
    if bm25.MAX_WEIGHT * sum(topics.values()) >= needed:
        reaching = np.flatnonzero(matches.scores(topics) >= needed).tolist()
        eligible = list(dict.fromkeys(eligible + reaching))
    if not eligible:
        return []
    scores = dict(zip(eligible, matches.scores(rarities)[eligible].tolist(), strict=True))
    best = sorted(eligible, key=scores.__getitem__, reverse=True)[:limit]
    best += [0] * (opening and 0 not in best)
    return [
        _Candidate(page, page.anchors[at], scores[at], not needed or (opening and at == 0))
        for at in best
    ]


def _best(
    shortlist: Sequence[_Candidate], scores: NDArray[np.float64], settings: Retrieval
) -> list[Evidence]:
    """The top K segments that are on topic, and that do not overlap."""
    chosen: list[tuple[Page, int, int, float]] = []
    for position in np.argsort(-scores, kind="stable"):
        if scores[position] == -np.inf or len(chosen) == settings.top_k:
            break
        owner, anchor, *_ = shortlist[position]
        start, end = owner.segment(anchor, settings)
        if not any(page is owner.page and a < end and start < b for page, a, b, _ in chosen):
            chosen.append((owner.page, start, end, round(float(scores[position]), 4)))
    return [
        Evidence(
            title=page.title,
            url=page.url,
            revision=page.revision,
            score=score,
            text=page.text[start:end],
        )
        for page, start, end, score in chosen
    ]
