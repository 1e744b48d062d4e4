"""From a record's bytes or a file's row to an event, under a platform's own field names."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, Generic, TypeVar

from pydantic_core import ValidationError, from_json, to_json

from rdvi.errors import Reason, RejectedError, SetupError, explain, for_one_event
from rdvi.events import Event

Input = TypeVar("Input", bound=Event)

# In base64 an event of this size still fits into a dead letter under Kafka's default of 1 MB.
MAX_EVENT_BYTES = 512 * 1024

_LONE_SURROGATE = re.compile(
    r"(\\\\|\\ud[89ab][\da-f]{2}\\ud[c-f][\da-f]{2})|\\ud[89a-f][\da-f]{2}", re.IGNORECASE
)
_ROUNDED_NUMBER = re.compile(r"\d[.,]\d+[Ee]\+\d\d")
# pandas saves a column of integers this way once one of its cells is empty.
_WHOLE_FLOAT = re.compile(r"(\d{1,15})\.0")


def check_size(size: int) -> None:
    if size > MAX_EVENT_BYTES:
        raise RejectedError(Reason.TOO_LARGE, f"an event may have at most {MAX_EVENT_BYTES} bytes")


@lru_cache(maxsize=256)
def loosely(name: str) -> str:
    """`News ID`, `news-id` and `NEWS_ID` are one column."""
    return re.sub(r"[\s_-]+", "", name).casefold()


class Parser(Generic[Input]):
    def __init__(self, kind: type[Input], mapping: Iterable[str] = ()) -> None:
        """`mapping` has entries such as `text=body.content`."""
        self._kind: type[Input] = kind
        self.paths = {name: name for name in kind.model_fields}
        for entry in mapping:
            name, _, path = (part.strip() for part in entry.partition("="))
            if name not in self.paths or not path:
                raise SetupError(
                    f"{entry!r} maps no field of a {kind.__name__.lower()} event. "
                    f"Write FIELD=PATH, where FIELD is one of {', '.join(self.paths)}."
                )
            self.paths[name] = path
        self.required = [name for name, field in kind.model_fields.items() if field.is_required()]

    def from_bytes(self, value: bytes | None) -> Input:
        if value is None:
            raise RejectedError(Reason.TOMBSTONE, "the record has no value")
        return self._from_record(load_bytes(value))

    def from_object(self, record: object) -> Input:
        """By way of JSON, so that a program's event meets the same rules and limits."""
        try:
            value = to_json(record, inf_nan_mode="null")
        except ValueError:
            raise RejectedError(Reason.INVALID_EVENT, "it cannot be written as JSON") from None
        check_size(len(value))
        return self.from_bytes(value)

    def from_json(self, text: str) -> Input:
        return self._from_record(_load(text))

    def _from_record(self, record: Any) -> Input:
        if not isinstance(record, dict):
            raise RejectedError(Reason.INVALID_EVENT, "an event is a JSON object")
        fields = {name: _follow(record, path) for name, path in self.paths.items()}
        if any(fields[name] is None for name in self.required):
            respelled = self._columns(record)
            fields = {
                name: respelled[name] if each is None else each for name, each in fields.items()
            }
        return self._validate(fields)

    def from_cells(self, cells: Mapping[str, str]) -> Input:
        fields = self._columns(cells)
        for name in ("id", "news_id"):
            if _ROUNDED_NUMBER.fullmatch(fields.get(name) or ""):
                detail = f"{name}: a spreadsheet has rounded it; save that column as text"
                raise RejectedError(Reason.INVALID_EVENT, detail)
            if whole := _WHOLE_FLOAT.fullmatch(fields.get(name) or ""):
                fields[name] = whole[1]
        if fields.get("meta"):
            fields["meta"] = _load(fields["meta"])
        return self._validate(fields)

    def _columns(self, record: Mapping[str, Any]) -> dict[str, Any]:
        columns = {loosely(name): value for name, value in record.items()}
        return {name: columns.get(loosely(path)) for name, path in self.paths.items()}

    @for_one_event()
    def _validate(self, fields: Mapping[str, Any]) -> Input:
        given = {
            name: value
            for name, value in fields.items()
            if value is not None and (value != "" or name in self.required)
        }
        try:
            return self._kind.model_validate(given)
        except ValidationError as error:
            raise RejectedError(Reason.INVALID_EVENT, explain(error)) from None


def load_bytes(value: bytes) -> Any:
    try:
        return _load(value.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise RejectedError(Reason.INVALID_ENCODING, f"byte {error.start} is not UTF-8") from None


def _load(text: str) -> Any:
    """pydantic's parser keeps integers of any size, which orjson turns into floats."""
    # A platform that shortens text in UTF-16 can leave half an emoji. The rest is still a comment.
    whole = _LONE_SURROGATE.sub(lambda match: match[1] or r"\ufffd", text)
    try:
        return from_json(whole, allow_inf_nan=False)
    except ValueError as error:
        if "recursion limit" in str(error):
            raise RejectedError(Reason.TOO_DEEP, "JSON may nest about 200 levels deep") from None
        raise RejectedError(Reason.INVALID_JSON, str(error)) from None


def _follow(value: Any, path: str) -> Any:
    if path in value:
        return value[path]
    for step in path.split("."):
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return None
    return value
