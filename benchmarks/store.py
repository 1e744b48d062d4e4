"""A store of 1.9 million pages: what it costs to build, to open, to link against and to search."""

import asyncio
import os
import subprocess
import time
from pathlib import Path

import cyclopts
import numpy as np
import orjson

from benchmarks.feeds import DATA
from benchmarks.labelling import afresh, megabytes, store_path
from benchmarks.titles import full_dump
from rdvi.entities import read
from rdvi.linking import Linker, Subject
from rdvi.training.datasets import load_sets
from rdvi.wiki.store import Store
from scripts.worker import RDVI

_BATCH = 128


def measure(*, data: Path = DATA, vector_seconds: float = 30) -> None:
    """The import is timed only if the store is not there from an earlier run."""
    dump = full_dump(data)
    result: dict[str, float] = {}
    if not (store := store_path(dump)).exists():
        flags = [f"--store={store}", "--lang=zh", f"--vector-seconds={vector_seconds}"]
        start = time.perf_counter()
        _, status, usage = os.wait4(
            subprocess.Popen([*RDVI, "wiki", "import", dump, *flags]).pid, 0
        )
        if status:
            raise RuntimeError("The import failed.")
        result = {"import_s": time.perf_counter() - start, "import_peak_mb": usage.ru_maxrss / 1024}
    rows = [row.comment for each in load_sets(data, "dev", "zh").values() for row in each]
    subjects = [Subject(row.text, row.context or "") for row in rows]
    result |= {"store_mb": store.stat().st_size / 2**20, **afresh(_use, store, subjects)}
    rounded = {name: round(float(value), 3) for name, value in result.items()}
    print(orjson.dumps(rounded, option=orjson.OPT_INDENT_2).decode())


def _use(path: Path, subjects: list[Subject]) -> dict[str, float]:
    async def run() -> dict[str, float]:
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

    return asyncio.run(run())


if __name__ == "__main__":
    cyclopts.run(measure)
