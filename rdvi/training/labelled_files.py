"""A platform's own labelled comments, from CSV or JSON Lines, checked and split."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import structlog
from pydantic import BeforeValidator
from sklearn.model_selection import StratifiedGroupKFold

from rdvi.errors import RejectedError, SetupError
from rdvi.events import Comment, Id, LineSource, News
from rdvi.file_labelling import load_stories
from rdvi.files import EventFile
from rdvi.parsing import Parser, loosely
from rdvi.pipeline import Job, language_of, story_wanted
from rdvi.stories import StoryTable
from rdvi.training.datasets import Row
from rdvi.words import plain, title_key

_IRONIC = ("1", "1.0", "true", "yes", "y", "ironic", "irony", "sarcastic", "sarcasm", "是", "反讽")
_LITERAL = ("0", "0.0", "false", "no", "n", "literal", "否", "非反讽")
_MEANINGS = {
    **dict.fromkeys(_IRONIC, True),
    **dict.fromkeys(_LITERAL, False),
    **{f"{prefix}{word}": False for prefix in ("not", "non") for word in _IRONIC[5:9]},
}
_MIN_ROWS_PER_CLASS = 10
_FOLDS = 5
_MIN_STORIES = 20
# Up to this share of the dev rows may be in train by chance, as 哈哈 or `lol` is.
_CHANCE_OVERLAP = 0.05
_PROBLEMS_SHOWN = 5

log = structlog.get_logger()


def _meaning(value: Any) -> bool:
    if (meaning := _MEANINGS.get(loosely(plain(str(value))))) is None:
        raise ValueError(f"{str(value)[:20]!r} is unknown; write 1 for ironic and 0 for not")
    return meaning


class Sample(Comment):
    id: Id = "0"
    label: Annotated[bool, BeforeValidator(_meaning)]


@dataclass(frozen=True)
class LabelledFiles:
    """How such files are read."""

    news: Path | None = None
    encoding: str = "utf-8"
    comment_fields: Sequence[str] = ()
    news_fields: Sequence[str] = ()

    def read(self, path: Path) -> list[Row]:
        """A bad row is an error, because leaving it out could leave out one kind of comment."""
        stories = StoryTable()
        if self.news:
            news = self._open(self.news, Parser(News, self.news_fields))
            _refuse(self.news, ((each.source, each.detail) for each in load_stories(news, stories)))
        read = list(self._open(path, Parser(Sample, self.comment_fields)))
        bad = ((row.source, row.event) for row in read if isinstance(row.event, RejectedError))
        _refuse(path, ((source, rejection.detail) for source, rejection in bad))
        samples = [row.event for row in read if isinstance(row.event, Sample)]
        found = stories.find({story_wanted(sample) for sample in samples})
        rows = [Row(each, each.label, story=found.get(story_wanted(each))) for each in samples]
        if lacking := sum(row.job.lacks_story for row in rows):
            log.warning("no_news", file=str(path), rows=lacking, advice="See --news.")
        need_both_classes(rows, str(path))
        return rows

    def _open(self, path: Path, parser: Parser[Any]) -> EventFile[Any]:
        return EventFile(path.open("rb"), str(path), parser, self.encoding)


def _refuse(path: Path, problems: Iterable[tuple[Any, str]]) -> None:
    lines = [f"line {s.line}: {detail}" for s, detail in problems if isinstance(s, LineSource)]
    if lines:
        shown = "\n  ".join(lines[:_PROBLEMS_SHOWN])
        raise SetupError(f"{path} has {len(lines)} rows that cannot be used:\n  {shown}")


def need_both_classes(rows: Sequence[Row], what: str, least: int = _MIN_ROWS_PER_CLASS) -> None:
    counts = Counter(row.ironic for row in rows)
    if min(counts[True], counts[False]) < least:
        raise SetupError(
            f"{what} has {counts[True]} ironic and {counts[False]} non-ironic rows. "
            f"It needs both classes, with at least {least} rows of each."
        )


def by_language(rows: Sequence[Row], served: Sequence[str]) -> dict[str, list[Row]]:
    """The most common language first. Rows that would get no label are left out."""
    found: dict[str, list[Row]] = {}
    left_out: Counter[str] = Counter()
    for row in rows:
        try:
            found.setdefault(language_of(row.job, served), []).append(row)
        except RejectedError as rejection:
            left_out[rejection.detail] += 1
    for reason, count in left_out.items():
        log.warning("rows_left_out", rows=count, reason=reason)
    if not found:
        raise SetupError(f"No row can be used: {next(iter(left_out))}.")
    return dict(sorted(found.items(), key=lambda pair: -len(pair[1])))


def set_aside(rows: Sequence[Row], seed: int) -> tuple[list[Row], list[Row]]:
    """Four fifths and a fifth. Copies of a row stay together, as do stories if they are many."""
    keys = list(map(_key, (row.job for row in rows)))
    many = len({context for _, context in keys}) >= _MIN_STORIES
    groups = [context if many and context else f"{text}\n{context}" for text, context in keys]
    if len(set(groups)) < _FOLDS:
        raise SetupError(f"Only {len(set(groups))} of the rows differ from one another.")
    folds = StratifiedGroupKFold(_FOLDS, shuffle=True, random_state=seed)
    most, rest = next(folds.split(groups, [row.ironic for row in rows], groups))
    sides = [rows[index] for index in most], [rows[index] for index in rest]
    for side in sides:
        need_both_classes(side, "A part of the rows, split for holding out,", least=1)
    return sides


def unshared(train: Sequence[Row], dev: Sequence[Row]) -> list[Row]:
    """The training rows that are not also dev rows, on which scores would be too good."""
    trained, held = ({_key(row.job) for row in rows} for rows in (train, dev))
    if shared := sum(_key(row.job) in trained for row in dev):
        if shared > _CHANCE_OVERLAP * len(dev):
            raise SetupError(
                f"{shared} of the {len(dev)} dev rows are also training rows. "
                "Take them out of one file, or leave out --dev to have the rows split for you."
            )
        log.warning("rows_left_out", rows=shared, reason="they are in both train and dev")
    return [row for row in train if _key(row.job) not in held]


def _key(job: Job) -> tuple[str, str]:
    return title_key(job.comment.text), title_key(job.context)
