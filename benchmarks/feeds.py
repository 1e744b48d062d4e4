"""The benchmark's input: distinct real comments, dealt in turn to real headlines."""

import os
import random
from pathlib import Path
from typing import NamedTuple

import orjson

from rdvi.errors import SetupError
from rdvi.training.datasets import load_sets

# Where the public sets are. `make bench` sets it.
DATA = Path(os.environ.get("DATA") or "data")


class Feed(NamedTuple):
    # Each comment's text, with its headline.
    pairs: list[tuple[str, str]]
    comments: Path
    news: Path


def deal(data: Path, size: int, per_story: int, seed: int, folder: Path) -> Feed:
    """ToSarcasm's comments come first. A larger feed goes on with Ciron's posts."""
    chance = random.Random(seed)
    splits = [load_sets(data, split) for split in ("train", "dev")]
    texts: dict[str, None] = {}
    for name in splits[0]:
        rows = [row.comment for split in splits for row in split[name]]
        chance.shuffle(rows)
        texts |= dict.fromkeys(row.text for row in rows)
    # Each headline is as likely as any other, however many comments it has.
    known = sorted(
        {row.comment.context or "" for s in splits for each in s.values() for row in each}
    )
    titles = dict.fromkeys(filter(None, chance.sample(known, len(known))))
    headlines = list(titles)[: max(size // per_story, 1)]
    if len(texts) < size or len(headlines) < size // per_story:
        raise SetupError(f"{data} has only {len(texts)} comments and {len(titles)} headlines.")
    dealt = [(text, index % len(headlines)) for index, text in enumerate(list(texts)[:size])]
    feed = Feed(
        [(text, headlines[story]) for text, story in dealt],
        folder / "comments.jsonl",
        folder / "news.jsonl",
    )
    _write(feed.news, [{"id": story, "title": title} for story, title in enumerate(headlines)])
    _write(feed.comments, [{"id": n, "text": t, "news_id": s} for n, (t, s) in enumerate(dealt)])
    return feed


def _write(path: Path, events: list[dict[str, object]]) -> None:
    path.write_bytes(b"".join(orjson.dumps(event) + b"\n" for event in events))
