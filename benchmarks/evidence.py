"""How much of ToSarcasm dev gets evidence, and how much of it is on topic, by `labels/`."""

import random
from pathlib import Path

import cyclopts
import orjson

from benchmarks.entities import LABELS
from benchmarks.feeds import DATA
from benchmarks.labelling import CPU, sample_store
from rdvi.assembly import assemble
from rdvi.models.bundle import open_bundles
from rdvi.models.manifest import digest
from rdvi.pipeline import Job
from rdvi.settings import WikiSettings
from rdvi.training.datasets import load_sets

_SAMPLE = 100


async def measure(*, data: Path = DATA) -> None:
    """A label belongs to one row and one passage. A pair that has none is printed, to be judged."""
    rows = load_sets(data, "dev", "zh")["tosarcasm"]
    wikis = WikiSettings(wiki=(str(sample_store(data)),))
    async with assemble(open_bundles(), CPU, wikis) as pipeline:
        asked = await pipeline.ask("zh", [Job(row.comment) for row in rows])
    lines = (LABELS / "evidence-zh.jsonl").read_bytes().splitlines()
    known = {(each["row"], each["passage"]): each["on_topic"] for each in map(orjson.loads, lines)}
    shuffled = random.Random(0).sample(range(len(rows)), len(rows))
    with_evidence = [row for row in shuffled if asked[row][1].evidence]
    judged = []
    for row in with_evidence[:_SAMPLE]:
        question, knowledge = asked[row]
        pair = (row, digest(knowledge.evidence[0].text))
        if pair in known:
            judged.append(known[pair])
        else:
            print(orjson.dumps([*pair, *question, knowledge.evidence[0].title]).decode())
    result = {
        "with_evidence": round(len(with_evidence) / len(rows), 3),
        "judged": len(judged),
        "on_topic": sum(judged),
    }
    print(orjson.dumps(result).decode())


if __name__ == "__main__":
    cyclopts.run(measure)
