"""A store of 1.9 million pages: what it costs to build, to open, to link against and to search."""

import asyncio
import time
from pathlib import Path

import numpy as np

from benchmarks.feeds import DATA
from benchmarks.labelling import afresh, megabytes, report, run, store_path, timed_command
from benchmarks.titles import full_dump
from rdvi.entities import read
from rdvi.linking import Linker, Subject
from rdvi.training.datasets import load_sets
from rdvi.wiki.store import Store

_BATCH = 128


def measure(*, data: Path = DATA, vector_seconds: float = 30) -> None:
    """The import is timed only if the store is not there from an earlier run."""
    dump = full_dump(data)
    result: dict[str, float] = {}
    if not (store := store_path(dump)).exists():
        flags = [f"--store={store}", "--lang=zh", f"--vector-seconds={vector_seconds}"]
        result = {
            f"import_{k}": v for k, v in timed_command("wiki", "import", dump, *flags).items()
        }
    rows = [row.comment for each in load_sets(data, "dev", "zh").values() for row in each]
    subjects = [Subject(row.text, row.context or "") for row in rows]
    result |= {"store_mb": store.stat().st_size / 2**20, **afresh(_use, store, subjects)}
    report(**{name: round(float(value), 3) for name, value in result.items()})


def _use(path: Path, subjects: list[Subject]) -> dict[str, float]:
    async def use() -> dict[str, float]:
        before, start = megabytes(), time.perf_counter()
        store = Store(path)
        # The two taggers' dictionaries count as part of opening.
        read("預熱"), read("warm up")
        opened = time.perf_counter()
        linker = Linker([store], None)
        for first in range(0, len(subjects), _BATCH):
            await linker.link("zh", subjects[first : first + _BATCH])
        linked = time.perf_counter()
        grown = megabytes() - before
        searches = []
        for subject in subjects:
            asked = time.perf_counter()
            await store.search("zh", [f"{subject.text}\n{subject.context}"])
            searches.append(1000 * (time.perf_counter() - asked))
        return {
            "open_s": opened - start,
            "linking_mb": grown,
            "comments": len(subjects),
            "link_ms_a_comment": 1000 * (linked - opened) / len(subjects),
            "search_median_ms": float(np.median(searches)),
            "search_p99_ms": float(np.quantile(searches, 0.99)),
        }

    return asyncio.run(use())


if __name__ == "__main__":
    run(measure)
