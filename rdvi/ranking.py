"""Choosing segments: BM25 shortlists each page's sentences, and SimCSE ranks the shortlist."""

import asyncio
import threading
from collections.abc import Sequence
from typing import NamedTuple

import bm25s
import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from rdvi.errors import UnavailableError
from rdvi.events import Evidence
from rdvi.models.answers import Models
from rdvi.models.manifest import Retrieval
from rdvi.segments import segment, sentences
from rdvi.wiki.pages import Page
from rdvi.words import terms

Vector = NDArray[np.float16]

_SHORTLIST = 8
# A shorter "sentence" is a heading or a caption.
_MIN_ANCHOR_CHARS = 10
_INDEXED_CHARS = 2_000_000
_CACHED_VECTORS = 50_000


class Query(NamedTuple):
    text: str
    context: str
    pages: Sequence[Page]
    min_score: float


class _Sentences:
    """One page's sentences, searchable."""

    def __init__(self, page: Page) -> None:
        self.page = page
        self.spans = page.encoded.spans if page.encoded else sentences(page.text)
        lengths = np.array([end - start for start, end in self.spans])
        self._anchors = np.flatnonzero(lengths >= _MIN_ANCHOR_CHARS)
        self._bm25 = None
        if len(self._anchors) > _SHORTLIST:
            words = [terms(self.text(anchor)) for anchor in self._anchors.tolist()]
            if any(words):
                self._bm25 = bm25s.BM25()
                self._bm25.index(words, show_progress=False)

    def text(self, index: int) -> str:
        start, end = self.spans[index]
        return self.page.text[start:end]

    def shortlist(self, words: Sequence[str]) -> list[int]:
        """Ties go to the opening sentences, which say what the subject is."""
        anchors = self._anchors
        if self._bm25 and (known := self._bm25.get_tokens_ids(words)):
            anchors = anchors[np.argsort(-self._bm25.get_scores_from_ids(known), kind="stable")]
        chosen: list[int] = anchors[:_SHORTLIST].tolist()
        return chosen

    def stored(self, ranker: str) -> NDArray[np.float16] | None:
        encoded = self.page.encoded
        return encoded.vectors.rows if encoded and encoded.vectors.ranker == ranker else None


_Anchor = tuple[_Sentences, int]


class Ranking:
    def __init__(self, models: Models) -> None:
        self._models = models
        indexed: LRUCache[object, _Sentences] = LRUCache(
            _INDEXED_CHARS, lambda each: len(each.page.text) + 200
        )
        self._sentences = cached(indexed, condition=threading.Condition())(_Sentences)
        self._vectors: LRUCache[tuple[str, str], Vector] = LRUCache(_CACHED_VECTORS)

    async def top_segments(
        self, language: str, queries: Sequence[Query], settings: Retrieval
    ) -> list[list[Evidence]]:
        shortlists = await asyncio.to_thread(lambda: list(map(self._shortlist, queries)))
        asked = [index for index, shortlist in enumerate(shortlists) if shortlist]
        evidence: list[list[Evidence]] = [[] for _ in queries]
        if not asked:
            return evidence
        comments = await self._models.encode(language, [queries[index].text for index in asked])
        ranker = comments.ranker
        recurring = {query.context for query in queries if query.context and query.pages} | {
            page.text(anchor)
            for shortlist in shortlists
            for page, anchor in shortlist
            if page.stored(ranker) is None
        }
        vectors = await self._recurring_vectors(language, recurring, ranker)

        def vector_of(page: _Sentences, anchor: int) -> Vector:
            stored = page.stored(ranker)
            return vectors[page.text(anchor)] if stored is None else stored[anchor]

        def rank() -> None:
            for index, comment in zip(asked, comments.rows, strict=True):
                query, shortlist = queries[index], shortlists[index]
                # The paper encodes text and context as one. Apart, a headline is encoded once.
                sought = comment.astype(np.float32)
                if query.context:
                    sought += vectors[query.context]
                    sought /= np.linalg.norm(sought)
                scores = np.array([vector_of(*anchor) for anchor in shortlist], np.float32) @ sought
                evidence[index] = _best(shortlist, scores, query.min_score, settings)

        await asyncio.to_thread(rank)
        return evidence

    def _shortlist(self, query: Query) -> list[_Anchor]:
        if not query.pages:
            return []
        words = list(dict.fromkeys(terms(f"{query.text}\n{query.context}")))
        pages = map(self._sentences, query.pages)
        return [(page, anchor) for page in pages for anchor in page.shortlist(words)]

    async def _recurring_vectors(
        self, language: str, texts: set[str], ranker: str
    ) -> dict[str, Vector]:
        found = {
            text: self._vectors[ranker, text] for text in texts if (ranker, text) in self._vectors
        }
        if missing := sorted(texts - found.keys()):
            fresh = await self._models.encode(language, missing)
            if fresh.ranker != ranker:
                raise UnavailableError("the ranker was replaced in the middle of a batch")
            for text, vector in zip(missing, fresh.rows, strict=True):
                found[text] = self._vectors[ranker, text] = vector.copy()
        return found


def _best(
    shortlist: Sequence[_Anchor], scores: NDArray[np.float32], min_score: float, settings: Retrieval
) -> list[Evidence]:
    """The top K segments that are relevant enough, and that do not overlap."""
    chosen: list[tuple[Page, int, int, float]] = []
    for position in np.argsort(-scores, kind="stable"):
        if scores[position] < min_score or len(chosen) == settings.top_k:
            break
        owner, anchor = shortlist[position]
        start, end = segment(
            owner.spans, anchor, window=settings.window, max_chars=settings.max_chars
        )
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
