"""Labelled rows: the public Chinese sets in the form in which they are published."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import orjson

from rdvi.errors import SetupError
from rdvi.events import Comment


class Row(NamedTuple):
    comment: Comment
    ironic: bool


def load_sets(data: Path, split: str) -> dict[str, list[Row]]:
    """The rows of each set that has a folder under `data`."""
    readers = {"tosarcasm": (_tosarcasm, "json"), "ciron": (_ciron, "tsv")}
    sets = {}
    for name, (read, suffix) in readers.items():
        if (data / name).is_dir():
            path = data / name / f"{split}.{suffix}"
            try:
                sets[name] = list(read(path.read_text(encoding="utf-8-sig")))
            except (OSError, ValueError, LookupError, TypeError) as error:
                raise SetupError(f"{path} is not as {name} publishes it: {error!r}") from error
            if len({row.ironic for row in sets[name]}) < 2:
                raise SetupError(f"{path} needs both ironic and non-ironic rows.")
    if not sets:
        raise SetupError(f"{data} has no folder named {' or '.join(readers)}.")
    return sets


def _tosarcasm(text: str) -> Iterator[Row]:
    for number, row in enumerate(orjson.loads(text)):
        comment = Comment(id=str(number), text=row["text"], context=row["topic"])
        yield Row(comment, {"0": False, "1": True}[str(row["label"])])


def _ciron(text: str) -> Iterator[Row]:
    """Posts are rated from 1 to 5, and 4 and 5 mean ironic."""
    ratings = {"1": False, "2": False, "3": False, "4": True, "5": True}
    for number, line in enumerate(filter(str.strip, text.split("\n"))):
        post, rating = line.rsplit("\t", 1)
        yield Row(Comment(id=str(number), text=post), ratings[rating.strip()])
