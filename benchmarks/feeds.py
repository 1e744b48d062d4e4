"""The benchmarks' input: distinct real comments, dealt in turn to real headlines."""

import os
import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import orjson

from rdvi.errors import SetupError
from rdvi.training.datasets import load_sets, origin

# Where the public sets are. `make bench` sets it.
DATA = Path(os.environ.get("DATA") or "data")
# Nothing is profiled or tuned on these sets' comments.
UNTUNED = {"zh": "ciron", "en": "twitter"}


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
    texts, headlines = real_texts(data, language, seed, first)
    if len(texts) < size or len(headlines) < size // per_story:
        raise SetupError(f"{data} has only {len(texts)} comments and {len(headlines)} headlines.")
    return write(texts[:size], headlines[: max(size // per_story, 1)], folder)


def real_texts(
    data: Path, language: str, seed: int, first: str | None = None
) -> tuple[list[str], list[str]]:
    """Comments and headlines, shuffled."""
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
    return list(texts), chance.sample(known, len(known))


def spliced(texts: Sequence[str], count: int) -> list[str]:
    """More distinct texts than there are: the first half of one, and the second of another."""

    def halves() -> Iterator[tuple[str, str]]:
        for text in texts:
            middle = max(text.find(" ", len(text) // 2), len(text) // 2)
            yield text[:middle], text[middle:]

    chance, (heads, tails) = random.Random(0), zip(*halves(), strict=True)
    found: dict[str, None] = {}
    while len(found) < count:
        found[chance.choice(heads) + chance.choice(tails)] = None
    return list(found)


def write(texts: Sequence[str], headlines: Sequence[str], folder: Path) -> Feed:
    dealt = [(text, index % len(headlines)) for index, text in enumerate(texts)]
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
