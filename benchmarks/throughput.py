"""`make bench`: comments a second through `rdvi label`, beside the peer, on the same cores."""

import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import cyclopts
import orjson
from joblib import cpu_count

from benchmarks.feeds import DATA, deal
from benchmarks.labelling import sample_store, time_labelling
from benchmarks.peer import Peer
from rdvi.errors import SetupError
from rdvi.models.bundle import open_bundles
from rdvi.models.tokens import Vocabulary
from rdvi.models.weights import verified_base
from rdvi.settings import WikiSettings
from workers.logs import configure_logs

_TUNING_ROWS = 192


def bench(
    *,
    data: Path = DATA,
    comments: int = 3000,
    per_story: int = 100,
    rounds: int = 3,
    seed: int = 0,
) -> None:
    """Time both sides in turn, and print the median of each.

    Parameters
    ----------
    data
        A folder with `tosarcasm/`, `ciron/` and `wikipedia/zh.jsonl.gz`: see docs/models.md.
    per_story
        100 is a live feed, and 2 an archive.
    """
    configure_logs(json=False)
    bundle = open_bundles()["zh"]
    base = verified_base(bundle)
    with TemporaryDirectory() as scratch:
        feed = deal(data, "zh", comments, per_story, seed, Path(scratch))
        store = sample_store(data)
        peer = Peer("zh")
        tuning = peer.best_tuning(feed.pairs[:_TUNING_ROWS])
        theirs, ours = [], []
        for _ in range(rounds):
            theirs.append(comments / peer.seconds(feed.pairs, tuning))
            seconds, labels = time_labelling(feed, WikiSettings(wiki=(str(store),)))
            ours.append(len(labels) / seconds)
    vocabulary = Vocabulary(base, bundle.manifest.base)
    evidence = [each.text for label in labels for each in label.evidence]
    tokens = sum(len(ids) for ids, _ in vocabulary.encode(evidence, 512))
    result = {
        "cores": cpu_count(),
        "comments": comments,
        "labelled": len(labels),
        "comments_per_story": per_story,
        "rdvi_per_s": round(statistics.median(ours), 1),
        "peer_per_s": round(statistics.median(theirs), 1),
        "ratio": round(statistics.median(ours) / statistics.median(theirs), 2),
        "ratio_by_round": [round(our / their, 2) for our, their in zip(ours, theirs, strict=True)],
        "peer_batch_size": tuning.batch_size,
        "peer_streams": tuning.streams,
        "detector_layers": len(bundle.detector.layers),
        "ranker_layers": len(bundle.manifest.ranker.layers),
        "mean_knowledge_tokens": round(tokens / len(labels), 1),
        "mean_knowledge_tokens_with_evidence": round(tokens / max(len(evidence), 1), 1),
        "share_with_evidence": round(sum(bool(each.evidence) for each in labels) / len(labels), 3),
    }
    print(orjson.dumps(result, option=orjson.OPT_INDENT_2).decode())


if __name__ == "__main__":
    try:
        cyclopts.run(bench)
    except SetupError as error:
        sys.exit(f"{error} Name the data's folder with `make bench DATA=...`.")
