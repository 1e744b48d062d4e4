"""A dump of Wikipedia's real size: every Chinese title, with filler where we lack the text."""

import random
from collections.abc import Iterator
from pathlib import Path

import orjson
from xopen import xopen

from benchmarks.labelling import KEPT
from rdvi.segments import sentences
from rdvi.wiki.dump import read_articles

_FILLER_SENTENCES = 3


def full_dump(data: Path) -> Path:
    """It is kept for the next run."""
    dump = KEPT / "zh-full.jsonl.gz"
    if not dump.exists():
        dump.parent.mkdir(parents=True, exist_ok=True)
        partial = dump.with_name(f"partial-{dump.name}")
        with xopen(partial, "wb", compresslevel=1) as file:
            file.writelines(orjson.dumps(page) + b"\n" for page in _pages(data / "wikipedia"))
        partial.rename(dump)
    return dump


def _pages(folder: Path) -> Iterator[dict[str, object]]:
    """Filler is real sentences, so that terms are about as common as in real pages."""
    real = [article for article, _ in read_articles([folder / "zh.jsonl.gz"])]
    filler = [text[a:b] for each in real if (text := each.text) for a, b in sentences(text)]
    known = {title for each in real for title in (each.title, *each.other_titles)}
    for each in real:
        yield {"title": each.title, "redirects": each.other_titles, "text": each.text}
    chance = random.Random(0)
    with xopen(folder / "zh-titles.txt.xz", encoding="utf-8") as lines:
        for title in filter(None, map(str.strip, lines)):
            if title not in known:
                text = f"{title}是{''.join(chance.choices(filler, k=_FILLER_SENTENCES))}"
                yield {"title": title, "text": text, "popularity_score": 0}
