"""JSON logs on standard error, which hold no secret and no comment text."""

import logging
import os
import sys
import threading
import traceback

import structlog
from cachetools import TTLCache
from structlog.typing import EventDict

_REPEAT_SECONDS = 10


def configure_logs(*, json: bool) -> None:
    steps = [structlog.stdlib.add_log_level, structlog.processors.TimeStamper("iso"), _frames_only]
    render = structlog.processors.JSONRenderer() if json else structlog.dev.ConsoleRenderer()
    structlog.configure(
        [*steps, render],  # type: ignore[list-item]
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setLevel(logging.WARNING)
    handler.addFilter(_Repeats())
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processor=render,
            foreign_pre_chain=[structlog.stdlib.add_logger_name, *steps],  # type: ignore[list-item]
        )
    )
    # Below warnings, Faust and aiokafka log whole records.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    # It would list each pretrained weight that we leave out on purpose.
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if json:
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")


def _frames_only(_logger: object, _method: str, event: EventDict) -> EventDict:
    """An exception's message may quote a comment, so only its type and its stack are logged."""
    info = event.pop("exc_info", None)
    if error := info[1] if isinstance(info, tuple) else info:
        event["exception"] = type(error).__name__
        event["stack"] = [
            f"{frame.filename}:{frame.lineno} {frame.name}"
            for frame in traceback.extract_tb(error.__traceback__)
        ]
    return event


class _Repeats(logging.Filter):
    """While a broker is down, each of aiokafka's clients says so ten times a second."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: TTLCache[tuple[str, int], bool] = TTLCache(1000, _REPEAT_SECONDS)
        self._lock = threading.Lock()

    def filter(self, record: logging.LogRecord) -> bool:
        place = (record.pathname, record.lineno)
        with self._lock:
            return place not in self._seen and self._seen.setdefault(place, True)
