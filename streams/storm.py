"""Pausing a topic whose events are nearly all rejected, as after a change of schema upstream."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Iterable

from rdvi.errors import Reason, RejectedError
from streams.progress import Progress

_WINDOW = 200
_NEARLY_ALL = 0.95
_LONGEST_PAUSE_SECONDS = 3600
# A healthy feed has long runs of these: a purge, or a story that draws readers from abroad.
_ORDINARY = frozenset({Reason.TOMBSTONE, Reason.UNSUPPORTED_LANGUAGE})


class StormGuard:
    """After each pause one more window gets through, so a burst of junk does not stop the feed
    for ever. The pauses double for as long as the rejections last."""

    def __init__(self, topic: str, progress: Progress, first_pause_seconds: float) -> None:
        self._topic = topic
        self._progress = progress
        self._first_pause = self._next_pause = first_pause_seconds
        self._recent: deque[RejectedError | None] = deque(maxlen=_WINDOW)
        self._paused_until = 0.0
        self._why = ""

    async def admit(self, outcomes: Iterable[RejectedError | None]) -> None:
        """Takes each event's rejection, or None for a good one, before any of them is published."""
        await self._sit_out()
        self._recent.extend(each for each in outcomes if not each or each.reason not in _ORDINARY)
        # The detail is often the same for the whole storm, and names the field that changed.
        causes = Counter(str(each) for each in self._recent if each)
        if causes.total() >= _NEARLY_ALL * _WINDOW:
            self._why = (
                f"{causes.total()} of the last {len(self._recent)} events were rejected, most for "
                f"{causes.most_common(1)[0][0]}. Pausing for {self._next_pause:g} s. "
                "Fix the producer or the field mapping, or see --reject-pause."
            )
            self._paused_until = time.monotonic() + self._next_pause
            self._next_pause = min(2 * self._next_pause, _LONGEST_PAUSE_SECONDS)
            self._recent.clear()
            await self._sit_out()
        elif len(self._recent) - causes.total() > _WINDOW / 2:
            self._next_pause = self._first_pause

    async def _sit_out(self) -> None:
        with self._progress.waiting(self._topic) as because:
            while (left := self._paused_until - time.monotonic()) > 0:
                because(self._why)
                await asyncio.sleep(min(left, 1))
