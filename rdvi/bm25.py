"""BM25 over the sentences of whichever pages a comment leads to.

Libraries fix a term's rarity when they build an index. Here each page is indexed once, and rarity
is counted over the pages that meet in a query, so that their scores can be compared.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

_K1 = 1.2
_B = 0.5
_USUAL_TERMS = 16
# As if this many more sentences lacked the term. In a short page, every word looks common.
_UNSEEN_SENTENCES = 200


class Index:
    def __init__(self, sentences: Sequence[Sequence[str]]) -> None:
        postings = defaultdict(list)
        for number, sentence in enumerate(sentences):
            for term in set(sentence):
                postings[term].append(number)
        self.size = len(sentences)
        # A sentence seldom repeats a term, so each counts once.
        lengths = np.array([len(sentence) for sentence in sentences])
        self._weights = (_K1 + 1) / (1 + _K1 * (1 - _B + _B * lengths / _USUAL_TERMS))
        self.postings = dict(postings)

    def scores(self, rarities: Mapping[str, float]) -> NDArray[np.float64]:
        sums = np.zeros(self.size)
        for term, rarity in rarities.items():
            if holders := self.postings.get(term):
                sums[holders] += rarity
        scores: NDArray[np.float64] = sums * self._weights
        return scores

    def coverage(self, rarities: Mapping[str, float], start: int, stop: int) -> float:
        """The summed rarity of the terms that occur anywhere in a run of sentences."""
        return sum(
            rarity
            for term, rarity in rarities.items()
            if (holders := self.postings.get(term))
            and bisect_left(holders, start) < bisect_left(holders, stop)
        )


def rarities(terms: Iterable[str], indexes: Sequence[Index]) -> dict[str, float]:
    size = sum(index.size for index in indexes) + _UNSEEN_SENTENCES
    counts = {term: sum(len(index.postings.get(term, ())) for index in indexes) for term in terms}
    return {term: math.log((size + 1) / (count + 0.5)) for term, count in counts.items() if count}
