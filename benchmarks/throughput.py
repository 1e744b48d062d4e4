"""`make bench`: comments a second through `rdvi label`, beside the peer, on the same cores."""

import asyncio
import io
import multiprocessing
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import cyclopts
import orjson
from joblib import cpu_count

from benchmarks.feeds import Feed, deal
from benchmarks.peer import Peer
from rdvi.errors import SetupError
from rdvi.events import Label
from rdvi.models.bundle import Bundle, open_bundles
from rdvi.models.prepare import cache_folder
from rdvi.models.tokens import Vocabulary
from rdvi.models.weights import verified_base
from rdvi.words import words
from workers.assembly import assemble
from workers.label import Files, label_file
from workers.local_commands import import_wiki
from workers.logs import configure_logs
from workers.settings import FieldSettings, ModelSettings, WikiSettings

_TUNING_ROWS = 192
_CPU = ModelSettings(device="cpu")


def bench(
    *,
    data: Path = Path("../shared/data"),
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
        feed = deal(data, comments, per_story, seed, Path(scratch))
        store = _store(data / "wikipedia/zh.jsonl.gz", bundle)
        peer = Peer(base, bundle.manifest.base.sha256["model.safetensors"][:12])
        tuning = peer.best_tuning(feed.pairs[:_TUNING_ROWS])
        theirs, ours = [], []
        for _ in range(rounds):
            theirs.append(comments / peer.seconds(feed.pairs, tuning))
            # A new process for each round, so that every cache starts empty.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                seconds, output = fresh.submit(_time_ours, feed, store).result()
            labels = list(map(Label.model_validate_json, output.splitlines()))
            ours.append(len(labels) / seconds)
    vocabulary = Vocabulary(base, bundle.manifest.base)
    evidence = [each.text for label in labels for each in label.evidence]
    tokens = sum(len(vocabulary.encode(text, 512)[0]) for text in evidence)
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


def _store(dump: Path, bundle: Bundle) -> Path:
    """As `rdvi wiki import` leaves it. It is kept for the next run."""
    if not dump.is_file():
        raise SetupError(f"{dump} is missing.")
    store = cache_folder() / "peer" / f"wiki-{bundle.version('ranker')}-{dump.stat().st_size}.db"
    if not store.exists():
        import_wiki((dump,), lang="zh", store=store, models=_CPU)
    return store


def _time_ours(feed: Feed, store: Path) -> tuple[float, bytes]:
    async def run() -> tuple[float, bytes]:
        async with assemble(open_bundles(), _CPU, WikiSettings(wiki=(str(store),))) as pipeline:
            # Start-up is left out on both sides: loading the models and the dictionaries.
            await pipeline.warm_up()
            words("預熱")
            out = io.BytesIO()
            start = time.perf_counter()
            await label_file(pipeline, Files(feed.comments, feed.news), FieldSettings(), out)
            return time.perf_counter() - start, out.getvalue()

    configure_logs(json=False)
    return asyncio.run(run())


if __name__ == "__main__":
    try:
        cyclopts.run(bench)
    except SetupError as error:
        sys.exit(f"{error} Name the data's folder with `make bench DATA=...`.")
