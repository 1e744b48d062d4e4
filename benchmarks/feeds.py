"""The benchmark's input: distinct real comments, dealt in turn to real headlines."""

import os
import random
from pathlib import Path
from typing import NamedTuple

import orjson

from rdvi.errors import SetupError
from rdvi.training.datasets import load_sets, origin

# Where the public sets are. `make bench` sets it.
DATA = Path(os.environ.get("DATA") or "data")


class Feed(NamedTuple):
    # Each comment's text, with its headline.
    pairs: list[tuple[str, str]]
    comments: Path
    news: Path


def deal(
    data: Path,
    language: str,
    size: int,
    per_story: int,
    seed: int,
    folder: Path,
    *,
    first: str | None = None,
) -> Feed:
    """The comments of the set `first` come first, or else ToSarcasm's or Reddit's.

    The headlines are ToSarcasm's, or the titles of Reddit's posts.
    """
    chance = random.Random(seed)
    train, dev = (load_sets(data, split, language) for split in ("train", "dev"))
    sets = {name: [*rows, *dev[name]] for name, rows in train.items()}
    texts: dict[str, None] = {}
    for name in sorted(sets, key=lambda name: name != first):
        texts |= dict.fromkeys(
            row.comment.text for row in chance.sample(sets[name], len(sets[name]))
        )
    # Each headline is as likely as any other, however many comments it has.
    known = sorted({origin(row) for row in next(iter(sets.values()))})
    headlines = chance.sample(known, len(known))[: max(size // per_story, 1)]
    if len(texts) < size or len(headlines) < size // per_story:
        raise SetupError(f"{data} has only {len(texts)} comments and {len(known)} headlines.")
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
