"""What the benchmarks share: stores as import leaves them, and a timed run of `rdvi label`."""

import asyncio
import io
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import cyclopts
import orjson

from benchmarks.feeds import Feed
from rdvi.assembly import assemble
from rdvi.errors import SetupError
from rdvi.events import Comment, Label
from rdvi.models.bundle import open_bundles
from rdvi.models.prepare import cache_folder
from rdvi.pipeline import Job, Pipeline
from rdvi.settings import ModelSettings, WikiSettings
from scripts.worker import RDVI
from workers.label import Files, label_file
from workers.local_commands import import_wiki
from workers.logs import configure_logs
from workers.settings import FieldSettings

# What is slow to make stays here for the next run. Delete it after a change to import.
KEPT = cache_folder() / "benchmarks"
_WARM_UP = {"zh": "預熱一下", "en": "This only warms Them up, nothing more"}
CPU = ModelSettings(device="cpu")


def run(bench: Callable[..., object]) -> None:
    configure_logs(json=False)
    try:
        cyclopts.run(bench)
    except SetupError as error:
        sys.exit(f"{error} `make bench DATA=...` names the data's folder.")


def report(**figures: object) -> None:
    print(orjson.dumps(figures, option=orjson.OPT_INDENT_2).decode(), flush=True)


def store_path(dump: Path, language: str = "zh") -> Path:
    if not dump.is_file():
        raise SetupError(f"{dump} is missing.")
    return KEPT / f"{dump.name}-{open_bundles()[language].version('ranker')}.db"


def kept_store(dump: Path, language: str, **options: Any) -> Path:
    if not (store := store_path(dump, language)).exists():
        configure_logs(json=False)
        import_wiki((dump,), lang=language, store=store, models=CPU, **options)
    return store


def sample_store(data: Path, language: str = "zh") -> Path:
    return kept_store(data / f"wikipedia/{language}.jsonl.gz", language)


def afresh[Result](work: Callable[..., Result], *arguments: object) -> Result:
    """In a new process, so that every cache starts empty."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(work, *arguments).result()


def megabytes(pid: int | str = "self", kind: str = "VmRSS") -> int:
    """A process's resident memory now, or with VmHWM at its peak."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition(f"{kind}:")[2].split()[0]) // 1024


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def timed_command(*flags: object) -> dict[str, float]:
    """`rdvi`, from its start to its end."""
    start = time.perf_counter()
    process = subprocess.Popen([*RDVI, *map(str, flags)], stdout=subprocess.DEVNULL)
    peak = 0
    # What the system reports at a child's end starts from its parent's size.
    while process.poll() is None:
        with suppress(OSError, IndexError):
            peak = megabytes(process.pid, "VmHWM")
        time.sleep(0.02)
    if process.returncode not in (0, 1):
        raise RuntimeError(f"rdvi {flags[0]} failed.")
    return {"seconds": round(time.perf_counter() - start, 2), "peak_mb": peak}


async def warmed(pipeline: Pipeline, language: str) -> Pipeline:
    """With its models and dictionaries loaded, which is start-up."""
    await pipeline.label([Job(Comment(id="0", text=_WARM_UP[language]))])
    await pipeline.warm_up()
    return pipeline


def time_labelling(
    feed: Feed, wikis: WikiSettings, language: str = "zh"
) -> tuple[float, list[Label]]:
    seconds, output = afresh(_label, feed, wikis, language)
    return seconds, list(map(Label.model_validate_json, output.splitlines()))


def _label(feed: Feed, wikis: WikiSettings, language: str) -> tuple[float, bytes]:
    async def run() -> tuple[float, bytes]:
        async with assemble(open_bundles(languages=[language]), CPU, wikis) as pipeline:
            await warmed(pipeline, language)
            out = io.BytesIO()
            start = time.perf_counter()
            await label_file(pipeline, Files(feed.comments, feed.news), FieldSettings(), out)
            return time.perf_counter() - start, out.getvalue()

    configure_logs(json=False)
    return asyncio.run(run())
