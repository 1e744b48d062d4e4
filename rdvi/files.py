"""Events from JSON Lines or CSV, a row at a time. A bad row costs only itself."""

import codecs
import csv
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from io import TextIOWrapper
from typing import BinaryIO, Generic, NamedTuple, NoReturn

from rdvi.errors import Reason, RejectedError, SetupError
from rdvi.events import DeadLetter, LineSource, Original
from rdvi.parsing import MAX_EVENT_BYTES, Input, Parser, check_size, loosely

_SEPARATORS = ",;\t|"
_MAX_LINES_ABOVE_HEADER = 20
_MAX_LINES_IN_ROW = 1000
_UNDECODED = re.compile("[\udc80-\udcff]")
_BOM = "\ufeff"


@dataclass(frozen=True)
class Row(Generic[Input]):
    source: LineSource
    # The row's bytes as they stand in the file, unless they are past the size limit.
    raw: bytes | None
    event: Input | RejectedError

    def dead_letter(self, rejection: RejectedError) -> DeadLetter:
        original = None if self.raw is None else Original(value=self.raw)
        return DeadLetter.of(rejection, self.source, original)


class _Line(NamedTuple):
    number: int
    text: str


class EventFile(Generic[Input]):
    def __init__(self, file: BinaryIO, name: str, parser: Parser[Input], encoding: str) -> None:
        try:
            self._text = TextIOWrapper(file, encoding, errors="surrogateescape", newline="")
        except LookupError as error:
            raise SetupError(f"{encoding!r} is not an encoding. Try utf-8 or gb18030.") from error
        self._name = name
        self._parser: Parser[Input] = parser
        self._encoding = codecs.lookup(encoding).name
        self._number = 0
        self._put_back: deque[_Line] = deque()

    def __iter__(self) -> Iterator[Row[Input]]:
        """Closes the file at its end."""
        with self._text:
            header = self._find_header()
            yield from self._csv_rows(*header) if header else self._json_rows()

    def _json_rows(self) -> Iterator[Row[Input]]:
        while line := self._next_line():
            if line.text.strip() or len(line.text) > MAX_EVENT_BYTES:
                yield self._row([line], partial(self._parser.from_json, line.text))

    def _next_line(self) -> _Line | None:
        if self._put_back:
            return self._put_back.popleft()
        limit = MAX_EVENT_BYTES + 3
        try:
            text = rest = self._text.readline(limit)
            while len(rest) == limit and not rest.endswith(("\n", "\r")):
                rest = self._text.readline(limit)
        except (OSError, UnicodeError) as error:
            problem = getattr(error, "reason", error)
            raise SetupError(f"Cannot read {self._name} as {self._encoding}: {problem}") from None
        self._number += 1
        return _Line(self._number, text.removeprefix(_BOM)) if text else None

    def _find_header(self) -> tuple[list[str], str] | None:
        """A CSV file's columns and separator, or None for JSON Lines, with no line used up."""
        wanted = [self._parser.paths[name] for name in self._parser.required]
        seen: list[_Line] = []
        while len(seen) < _MAX_LINES_ABOVE_HEADER and (line := self._next_line()):
            if not (text := line.text.strip()):
                continue
            if not seen:
                self._refuse_other_formats(text)
            seen.append(line)
            if text.startswith("{"):
                break
            for separator in _SEPARATORS:
                with suppress(csv.Error):
                    columns = _cells(iter([line.text]), separator)
                    if set(map(loosely, wanted)) <= set(map(loosely, columns)):
                        return columns, separator
        else:
            if seen and not self._name.lower().endswith((".jsonl", ".ndjson")):
                undecoded = any(_UNDECODED.search(line.text) for line in seen)
                raise SetupError(
                    f"{self._name} is neither JSON Lines nor CSV with the columns "
                    f"{' and '.join(wanted)}. For events, --comment-field and --news-field map "
                    "other names."
                    + (f" It is not {self._encoding} either: see --encoding." if undecoded else "")
                )
        self._put_back.extend(seen)
        return None

    def _refuse_other_formats(self, first_line: str) -> None:
        if first_line.startswith(("PK\x03\x04", "\x1f\udc8b")):
            problem = "is a workbook or an archive. Save it as CSV, or unpack it."
        elif first_line.startswith(("\udcff\udcfe", "\udcfe\udcff")) or "\0" in first_line[:2]:
            problem = "is in UTF-16. Add --encoding utf-16, or save it as UTF-8."
        elif first_line in ("[", "{") or re.match(r"\[\s*\{", first_line):
            problem = "is one JSON document. Put each event on one line, as `jq -c '.[]'` does."
        else:
            return
        raise SetupError(f"{self._name} {problem}")

    def _csv_rows(self, columns: list[str], separator: str) -> Iterator[Row[Input]]:
        csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_EVENT_BYTES))
        names = list(map(loosely, columns))
        for path in self._parser.paths.values():
            if names.count(loosely(path)) > 1:
                raise SetupError(f"{self._name} has more than one column named {path}.")
        while first := self._next_line():
            lines = [first]
            try:
                cells = _cells(self._continued(lines), separator)
            except csv.Error:
                # An unclosed quote has swallowed the lines after it, which may be good rows.
                self._put_back.extendleft(reversed(lines[1:]))
                yield self._row([first], _broken_quotes)
                continue
            if any(cells) and cells != columns:
                yield self._row(lines, partial(self._from_cells, columns, cells))

    def _continued(self, lines: list[_Line]) -> Iterator[str]:
        """A row's first line, then as many more as the CSV reader asks for."""
        size = len(lines[0].text)
        yield lines[0].text
        while size <= MAX_EVENT_BYTES and len(lines) < _MAX_LINES_IN_ROW:
            if not (line := self._next_line()):
                return
            lines.append(line)
            size += len(line.text)
            yield line.text

    def _from_cells(self, columns: list[str], cells: list[str]) -> Input:
        if any(cells[len(columns) :]):
            detail = (
                f"{len(cells)} cells under {len(columns)} columns; quote a text with separators"
            )
            raise RejectedError(Reason.INVALID_CSV, detail)
        return self._parser.from_cells(dict(zip(columns, cells, strict=False)))

    def _row(self, lines: list[_Line], parse: Callable[[], Input]) -> Row[Input]:
        source = LineSource(file=self._name, line=lines[0].number)
        text = "".join(line.text for line in lines).rstrip("\r\n")
        raw = None
        try:
            # Counted in UTF-8, so that the limit does not depend on how the file was saved.
            check_size(len(text.encode("utf-8", "surrogateescape")))
            raw = text.encode(self._encoding, "surrogateescape")
            if _UNDECODED.search(text):
                detail = (
                    f"the row is not {self._encoding}; name its encoding, as in --encoding gb18030"
                )
                raise RejectedError(Reason.INVALID_ENCODING, detail)
            return Row(source, raw, parse())
        except RejectedError as rejection:
            return Row(source, raw, rejection)


def _cells(lines: Iterator[str], separator: str) -> list[str]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    return [cell.strip() for cell in next(reader, [])]


def _broken_quotes() -> NoReturn:
    detail = "a quote is not closed, or text follows it; write a quote inside quotes twice"
    raise RejectedError(Reason.INVALID_CSV, detail)
