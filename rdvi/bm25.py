"""BM25 over the sentences of whichever pages a comment leads to.

Libraries fix a term's rarity when they build an index. Here each page is indexed once, and rarity
is counted over the pages that meet in a query, so that their scores can be compared.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, chain, count
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

_K1 = 1.2
_B = 0.5
_USUAL_TERMS = 16
# As if this many more sentences lacked the term. In a short page, every word looks common.
_UNSEEN_SENTENCES = 200
# No sentence's score is more than this many times the sum of its terms' rarities.
MAX_WEIGHT = (_K1 + 1) / (1 + _K1 * (1 - _B))

Rarities = Mapping[str, float]


class Postings(NamedTuple):
    """An index as a store keeps it."""

    # With spaces between them.
    terms: str
    # int32: where each term's sentences begin and end, those sentences, and every one's length.
    numbers: bytes

    @classmethod
    def of(cls, sentences: Sequence[Sequence[str]]) -> Self:
        holders = defaultdict(list)
        for number, sentence in enumerate(sentences):
            # A sentence seldom repeats a term, so each counts once.
            for term in dict.fromkeys(sentence):
                holders[term].append(number)
        bounds = accumulate(map(len, holders.values()), initial=0)
        numbers = np.fromiter(chain(bounds, *holders.values(), map(len, sentences)), "<i4")
        return cls(" ".join(holders), numbers.tobytes())


class Matches(NamedTuple):
    """The sentences of one page that hold each of a query's terms, in order."""

    holders: dict[str, NDArray[np.intp]]
    weights: NDArray[np.float64]

    def scores(self, rarities: Rarities) -> NDArray[np.float64]:
        sums = np.zeros(len(self.weights))
        for term, holders in self.holders.items():
            if term in rarities:
                sums[holders] += rarities[term]
        return sums * self.weights

    def coverage(self, rarities: Rarities, start: int, stop: int) -> float:
        """The summed rarity of the terms that occur anywhere in a run of sentences."""
        return sum(
            rarities[term]
            for term, holders in self.holders.items()
            if (first := bisect_left(holders.data, start)) < len(holders) and holders[first] < stop
        )


class Index:
    def __init__(self, postings: Postings) -> None:
        self._places = dict(zip(postings.terms.split(), count(), strict=False))
        numbers = np.frombuffer(postings.numbers, "<i4").astype(np.intp)
        first = len(self._places) + 1
        self._bounds, self._holders = numbers[:first].data, numbers[first:]
        lengths = self._holders[self._bounds[-1] :]
        self.size = len(lengths)
        self._weights = (_K1 + 1) / (1 + _K1 * (1 - _B + _B * lengths / _USUAL_TERMS))

    def matches(self, terms: Iterable[str]) -> Matches:
        places, bounds = self._places, self._bounds
        holders = {
            term: self._holders[bounds[place] : bounds[place + 1]]
            for term in terms
            if (place := places.get(term)) is not None
        }
        return Matches(holders, self._weights)


def rarities(pages: Sequence[Matches]) -> dict[str, float]:
    size = _UNSEEN_SENTENCES
    counts: dict[str, int] = {}
    for page in pages:
        size += len(page.weights)
        for term, holders in page.holders.items():
            counts[term] = counts.get(term, 0) + len(holders)
    return {term: math.log((size + 1) / (held + 0.5)) for term, held in counts.items()}
