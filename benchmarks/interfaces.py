"""Each way in, at a usual size and at ten times that. All of it in fresh processes."""

import asyncio
import statistics
import time
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson
from aiohttp import ClientSession
from xopen import xopen

from benchmarks.feeds import DATA, UNTUNED, Feed, real_texts, write
from benchmarks.labelling import afresh, megabytes, report, run, sample_store, timed_command
from rdvi import Labeller
from rdvi.training.datasets import load_sets
from scripts.server import HttpServer

Cost = dict[str, float]

_CLIENTS = 32


def measure(*, data: Path = DATA, lang: str = "zh", only: tuple[str, ...] = ()) -> None:
    """Seconds include start-up, except over HTTP.

    Parameters
    ----------
    only
        Some of the cases, by their names in the result.
    """
    store = sample_store(data, lang)
    texts, headlines = real_texts(data, lang, 1, UNTUNED[lang])
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)

        def live(size: int) -> Feed:
            return write(texts[:size], headlines[: max(size // 100, 1)], folder)

        def label(feed: Feed) -> Cost:
            return timed_command("label", feed.comments, "--news", feed.news, "--wiki", store)

        def long_comments(chars: int) -> Cost:
            joined = (" ".join(texts[n : n + chars])[:chars] for n in range(50))
            return label(write(list(joined), headlines[:1], folder))

        def importing(pages: int) -> Cost:
            with xopen(data / f"wikipedia/{lang}.jsonl.gz", "rb") as dump:
                (folder / "dump").write_bytes(b"".join(islice(dump, 0, 10 * pages, 10)))
            return timed_command(
                "wiki", "import", folder / "dump", "--lang", lang, "--store", folder / "new.db"
            )

        def finetune(size: int) -> Cost:
            rows = next(iter(load_sets(data, "train", lang).values()))
            lines = (
                orjson.dumps({**row.comment.model_dump(), "label": int(row.ironic)}) + b"\n"
                for row in rows[:: len(rows) // size][:size]
            )
            (folder / "rows").write_bytes(b"".join(lines))
            flags = ("--epochs", 1, "--wiki", store, "--out", folder / f"tuned-{size}")
            return timed_command("finetune", folder / "rows", *flags)

        cases: dict[str, tuple[int, Callable[[int], Cost]]] = {
            "cli_start": (1, lambda size: min((label(live(size)) for _ in range(3)), key=_seconds)),
            "cli": (200, lambda size: label(live(size))),
            "library": (200, lambda size: afresh(_library, live(size).pairs, store)),
            "http": (200, lambda size: _http(live(size).pairs, store, folder, _CLIENTS)),
            "http_one_client": (20, lambda size: _http(live(size).pairs, store, folder, 1)),
            "long_comments": (200, long_comments),
            "cold_pages": (40, lambda size: label(write(texts[:size], headlines[:size], folder))),
            "import": (25, importing),
            "finetune": (60, finetune),
        }
        for name, (usual, cost) in cases.items():
            if name in only or not only:
                report(**{f"{name} {size}": cost(size) for size in (usual, 10 * usual)})


def _seconds(cost: Cost) -> float:
    return cost["seconds"]


def _library(pairs: Sequence[tuple[str, str]], store: Path) -> Cost:
    start = time.perf_counter()
    with Labeller(wiki=store) as labeller:
        labeller.label({"text": text, "context": headline} for text, headline in pairs)
    return {"seconds": round(time.perf_counter() - start, 2), "peak_mb": megabytes(kind="VmHWM")}


def _http(pairs: Sequence[tuple[str, str]], store: Path, folder: Path, clients: int) -> Cost:
    """Each client sends one comment at a time."""
    waiting, delays = iter(pairs), []

    async def client(session: ClientSession) -> None:
        for text, headline in waiting:
            start = time.perf_counter()
            comment = {"id": 0, "text": text, "context": headline}
            await (await session.post("/v1/label", json=comment)).read()
            delays.append(time.perf_counter() - start)

    async def load(url: str) -> float:
        async with ClientSession(url) as session:
            start = time.perf_counter()
            await asyncio.gather(*(client(session) for _ in range(clients)))
            return time.perf_counter() - start

    with HttpServer(folder, "--wiki", store) as server:
        return {
            "seconds": round(asyncio.run(load(server.url)), 2),
            "median_ms": round(1000 * statistics.median(delays)),
            "peak_mb": megabytes(server.process.pid, "VmHWM"),
        }


if __name__ == "__main__":
    run(measure)
