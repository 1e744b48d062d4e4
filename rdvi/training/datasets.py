"""Labelled rows: the public sets in the form in which they are published, and their splits."""

import csv
import io
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import orjson

from rdvi.errors import SetupError
from rdvi.events import Comment
from rdvi.pipeline import Job
from rdvi.stories import Story

# Of a set that is published without a dev split.
_DEV_SHARE = 0.15
_STORY_DEV_SHARE = 0.25


class Row(NamedTuple):
    comment: Comment
    ironic: bool
    # The turns that the comment answers, from the first. They have no labels.
    thread: tuple[str, ...] = ()
    story: Story | None = None

    @property
    def job(self) -> Job:
        return Job(self.comment, self.story)


Sets = Mapping[str, Sequence[Row]]


def _tosarcasm(text: str) -> Iterator[Row]:
    for number, row in enumerate(orjson.loads(text)):
        comment = Comment(id=str(number), text=row["text"], context=row["topic"])
        yield Row(comment, {"0": False, "1": True}[str(row["label"])])


def _ciron(text: str) -> Iterator[Row]:
    """Posts are rated from 1 to 5, and 4 and 5 mean ironic."""
    ratings = {"1": False, "2": False, "3": False, "4": True, "5": True}
    for number, line in _lines(text):
        post, rating = line.rsplit("\t", 1)
        yield Row(Comment(id=number, text=post), ratings[rating.strip()])


def _figlang(text: str) -> Iterator[Row]:
    for number, line in _lines(text):
        row = orjson.loads(line)
        comment = Comment(id=number, text=row["response"], context=row["context"][-1])
        ironic = {"SARCASM": True, "NOT_SARCASM": False}[row["label"]]
        yield Row(comment, ironic, tuple(row["context"]))


def _isarcasm(text: str) -> Iterator[Row]:
    for number, row in enumerate(csv.DictReader(io.StringIO(text))):
        if row["tweet"].strip():
            comment = Comment(id=str(number), text=row["tweet"])
            yield Row(comment, {"0": False, "1": True}[row["sarcastic"]])


def _multipico(text: str) -> Iterator[Row]:
    for number, line in _lines(text):
        row = orjson.loads(line)
        comment = Comment(id=number, text=row["text"], context=row["context"])
        yield Row(comment, {0: False, 1: True}[row["label"]])


def _lines(text: str) -> Iterator[tuple[str, str]]:
    return ((str(n), line) for n, line in enumerate(filter(str.strip, text.split("\n"))))


class _Published(NamedTuple):
    language: str
    # Without a `{split}`, it is one file, which is split here.
    path: str
    read: Callable[[str], Iterator[Row]]


_PUBLISHED = {
    "tosarcasm": _Published("zh", "tosarcasm/{split}.json", _tosarcasm),
    "ciron": _Published("zh", "ciron/{split}.tsv", _ciron),
    "reddit": _Published("en", "figlang/reddit_training.jsonl", _figlang),
    "twitter": _Published("en", "figlang/twitter_training.jsonl", _figlang),
    "isarcasm": _Published("en", "isarcasm/train.En.csv", _isarcasm),
    "multipico": _Published("en", "multipico/{split}_en.jsonl", _multipico),
}
# Nothing is trained on these.
MEASURING_ONLY = frozenset({"multipico"})


def load_sets(data: Path, split: str, language: str) -> dict[str, list[Row]]:
    """The rows of each set of a language that is under `data`."""
    sets = {}
    wanted = {name: each for name, each in _PUBLISHED.items() if each.language == language}
    for name in filter(wanted.get, _present(data, split)):
        _, pattern, read = wanted[name]
        path = data / pattern.format(split=split)
        whole = "{split}" not in pattern
        try:
            rows = list(read(path.read_text(encoding="utf-8-sig")))
        except (OSError, ValueError, LookupError, TypeError, csv.Error) as error:
            raise SetupError(f"{path} is not as {name} publishes it: {error!r}") from error
        sets[name] = _hold_out(rows, _DEV_SHARE)[split == "dev"] if whole else rows
        if len({row.ironic for row in sets[name]}) < 2:
            raise SetupError(f"{path} needs both ironic and non-ironic rows.")
    if not sets:
        paths = [each.path.format(split=split) for each in wanted.values()]
        hint = f"It needs {' or '.join(paths)}." if paths else "Name a labelled file instead."
        raise SetupError(f"{data} has no {split} rows in {language}. {hint}")
    return sets


def languages_under(data: Path, split: str) -> list[str]:
    return list(dict.fromkeys(_PUBLISHED[name].language for name in _present(data, split)))


def _present(data: Path, split: str) -> Iterator[str]:
    for name, (_, pattern, _) in _PUBLISHED.items():
        splits = ("dev",) if name in MEASURING_ONLY else ("train", "dev")
        has_split = split in splits or ("{split}" in pattern and name not in MEASURING_ONLY)
        if has_split and (data / pattern.format(split=split)).is_file():
            yield name


def origin(row: Row) -> str:
    """The headline or post that a row goes back to."""
    return row.thread[0] if row.thread else row.comment.context or row.comment.text


def _hold_out(rows: Sequence[Row], share: float) -> tuple[list[Row], list[Row]]:
    """Train and dev. The rows of one thread or story stay together, whatever else is there."""
    sides: tuple[list[Row], list[Row]] = [], []
    for row in rows:
        sides[zlib.crc32(origin(row).encode()) < share * 2**32].append(row)
    return sides


def split_by_story(train: Sets, dev: Sets) -> tuple[Sets, Sets]:
    """Deal again each set whose dev rows mostly share a context with train, so that none does."""
    train, new_dev = dict(train), {}
    for name in train.keys() & dev.keys():
        seen = {row.comment.context for row in train[name]} - {None}
        if 2 * sum(row.comment.context in seen for row in dev[name]) > len(dev[name]):
            train[name], new_dev[name] = _hold_out([*train[name], *dev[name]], _STORY_DEV_SHARE)
    return train, new_dev
