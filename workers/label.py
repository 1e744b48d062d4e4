"""`rdvi label`: from a file of comments to labels on standard output."""

import sys
from contextlib import ExitStack, aclosing
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import structlog
from tqdm import tqdm

from rdvi.errors import SetupError
from rdvi.events import Comment, DeadLetter, News
from rdvi.file_labelling import label_rows, load_stories
from rdvi.files import EventFile
from rdvi.parsing import Parser
from rdvi.pipeline import Pipeline
from rdvi.stories import StoryTable
from workers.settings import FieldSettings

STANDARD_INPUT = Path("-")

log = structlog.get_logger()


@dataclass(frozen=True)
class Files:
    comments: Path
    news: Path | None = None
    rejects: Path | None = None
    encoding: str = "utf-8"


async def label_file(pipeline: Pipeline, files: Files, fields: FieldSettings, out: BinaryIO) -> int:
    """Returns how many rows were rejected."""
    if files.comments == files.news == STANDARD_INPUT:
        raise SetupError("Only one of the comments and the news can come from standard input.")
    comment_parser, news_parser = (
        Parser(Comment, fields.comment_field),
        Parser(News, fields.news_field),
    )
    comments = EventFile(_open(files.comments), str(files.comments), comment_parser, files.encoding)
    news = files.news and EventFile(_open(files.news), str(files.news), news_parser, files.encoding)
    rejected = 0
    with ExitStack() as stack:
        rejects = files.rejects and stack.enter_context(_create(files.rejects, files))

        def reject(letter: DeadLetter) -> None:
            nonlocal rejected
            rejected += 1
            source = letter.source.model_dump()
            log.warning("row_rejected", reason=letter.reason.value, detail=letter.detail, **source)
            if rejects:
                rejects.write(letter.model_dump_json().encode() + b"\n")

        stories = StoryTable()
        for letter in load_stories(news or (), stories):
            reject(letter)
        # A bar would be torn by labels on the same terminal.
        progress = stack.enter_context(
            tqdm(unit=" comments", delay=2, disable=out.isatty() or None)
        )
        async with aclosing(label_rows(pipeline, comments, stories)) as batches:
            async for results in batches:
                for result in results:
                    if isinstance(result, DeadLetter):
                        reject(result)
                    else:
                        out.write(result.model_dump_json().encode() + b"\n")
                out.flush()
                progress.update(len(results))
    return rejected


def _open(path: Path) -> BinaryIO:
    """The reader closes it. Python's own `sys.stdin` cannot be left to a thread at exit."""
    return (
        open(sys.stdin.fileno(), "rb", closefd=False) if path == STANDARD_INPUT else path.open("rb")
    )


def _create(rejects: Path, files: Files) -> BinaryIO:
    inputs = [path for path in (files.comments, files.news) if path and path != STANDARD_INPUT]
    if rejects.exists() and any(map(rejects.samefile, inputs)):
        raise SetupError(f"--rejects would overwrite the input {rejects}.")
    return rejects.open("wb")
