"""`make bench`: comments a second through `rdvi label`, beside a peer, on the same cores."""

import statistics
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from joblib import cpu_count

from benchmarks.feeds import DATA, UNTUNED, deal
from benchmarks.labelling import afresh, report, run, sample_store, time_labelling
from benchmarks.paper import time_paper
from benchmarks.peer import Peer
from rdvi.models.bundle import open_bundles
from rdvi.models.tokens import Vocabulary
from rdvi.models.weights import verified_base
from rdvi.settings import WikiSettings

_TUNING_ROWS = 96


def bench(
    *,
    data: Path = DATA,
    lang: str = "zh",
    comments: int = 3000,
    per_story: int = 100,
    untuned: bool = False,
    against: Literal["int8", "paper"] = "int8",
    rounds: int = 3,
    seed: int = 0,
) -> None:
    """Time both sides in turn, and print the median of each.

    Parameters
    ----------
    data
        The public sets and the sample pages: see docs/model-card.md.
    per_story
        100 is a live feed, and 2 an archive.
    untuned
        Take the comments from a set on which speed is never tuned.
    against
        BERT-base in int8 without retrieval, or the paper's recipe in plain torch.
    """
    bundle, store = open_bundles()[lang], sample_store(data, lang)
    with TemporaryDirectory() as scratch:
        first = UNTUNED[lang] if untuned else None
        feed = deal(data, lang, comments, per_story, seed, Path(scratch), first=first)
        time_theirs, tuning = partial(afresh, time_paper, lang, feed.pairs, store), None
        if against == "int8":
            peer = Peer(lang)
            tuning = peer.best_tuning(feed.pairs[:_TUNING_ROWS])
            time_theirs = partial(peer.seconds, feed.pairs, tuning)
        theirs, ours = [], []
        for _ in range(rounds):
            theirs.append(comments / time_theirs())
            seconds, labels = time_labelling(feed, WikiSettings(wiki=(str(store),)), lang)
            ours.append(len(labels) / seconds)
    vocabulary = Vocabulary(verified_base(bundle), bundle.manifest.base)
    evidence = [each.text for label in labels for each in label.evidence]
    tokens = sum(len(ids) for ids, _ in vocabulary.encode(evidence, 512))
    report(
        cores=cpu_count(),
        model=bundle.name,
        comments=comments,
        labelled=len(labels),
        comments_per_story=per_story,
        rdvi_per_s=round(statistics.median(ours), 1),
        peer_per_s=round(statistics.median(theirs), 1),
        ratio=round(statistics.median(ours) / statistics.median(theirs), 2),
        ratio_by_round=[round(our / their, 2) for our, their in zip(ours, theirs, strict=True)],
        peer_batch_size=tuning and tuning.batch_size,
        peer_streams=tuning and tuning.streams,
        detector_layers=len(bundle.detector.layers),
        ranker_layers=len(bundle.manifest.ranker.layers),
        mean_knowledge_tokens=round(tokens / len(labels), 1),
        mean_knowledge_tokens_with_evidence=round(tokens / max(len(evidence), 1), 1),
        share_with_evidence=round(sum(bool(each.evidence) for each in labels) / len(labels), 3),
    )


if __name__ == "__main__":
    run(bench)
