"""What becomes of each record of the news, comments and retry topics."""

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

import structlog
from aiokafka import ConsumerRecord

from rdvi.errors import Reason, RejectedError
from rdvi.events import Comment, News
from rdvi.parsing import Input, Parser
from rdvi.pipeline import Job, Pipeline, story_wanted
from rdvi.stories import Story
from rdvi.turns import in_turns
from streams.join import Join
from streams.progress import Progress
from streams.records import Envelope, Outbox, Outgoing, read_own
from streams.storm import StormGuard
from streams.topics import Topics

# A waiting comment goes to the back of the retry topic this often, to let others by.
_HOLD_SECONDS = 3
# Older stories are a backlog, whose pages are fetched when a comment needs them.
_FRESH_SECONDS = 3600
_FRESH_STORIES = 256
_LAST_TIMESTAMP_MS = datetime(9999, 1, 1, tzinfo=UTC).timestamp() * 1000

log = structlog.get_logger()


@dataclass(frozen=True)
class Intake:
    """How events are read, and how long the worker bears with them."""

    news: Parser[News]
    comments: Parser[Comment]
    story_wait_seconds: float
    reject_pause_seconds: float


class _Outcome(NamedTuple):
    record: Outgoing
    rejection: RejectedError | None = None


class Handlers:
    def __init__(
        self, pipeline: Pipeline, join: Join, topics: Topics, intake: Intake, progress: Progress
    ) -> None:
        self._pipeline = pipeline
        self._join = join
        self._topics = topics
        self._intake = intake
        self._progress = progress
        self._outbox = Outbox(topics)
        self._guards = {
            topic: StormGuard(topic, progress, intake.reject_pause_seconds)
            for topic in (topics.news, topics.comments)
        }
        self._fresh: deque[Story] = deque(maxlen=_FRESH_STORIES)

    async def news(self, records: Sequence[ConsumerRecord]) -> list[Outgoing]:
        outcomes = await self._stories(list(map(Envelope.of, records)))
        return await self._admitted(self._topics.news, outcomes)

    async def comments(self, records: Sequence[ConsumerRecord]) -> list[Outgoing]:
        outcomes = await self._comments(self._topics.comments, list(map(Envelope.of, records)))
        return await self._admitted(self._topics.comments, outcomes)

    async def retries(self, records: Sequence[ConsumerRecord]) -> list[Outgoing]:
        """Comments that are ahead of their story, and dead letters that are being replayed."""
        news, comments, outcomes = [], [], []
        for record in records:
            if not (envelope := read_own(Envelope, record)):
                foreign = RejectedError(Reason.INVALID_EVENT, "only RDVI writes to this topic")
                outcomes.append(self._rejected(Envelope.of(record), foreign))
            elif envelope.source.topic == self._topics.news:
                news.append(envelope)
            else:
                comments.append(envelope)
        outcomes += await self._stories(news)
        outcomes += await self._comments(self._topics.retry, comments)
        return [outcome.record for outcome in outcomes]

    async def fetch_ahead(self) -> None:
        """Beside the stream, so that a slow wiki holds up no story."""
        while True:
            while self._fresh:
                await self._pipeline.fetch_ahead(self._fresh.pop())
            await asyncio.sleep(0.2)

    async def _stories(self, envelopes: Sequence[Envelope]) -> list[_Outcome]:
        parsed, outcomes = await self._parse(envelopes, self._intake.news)
        async for envelope, news in in_turns(parsed):
            try:
                story = Story.of(news, (envelope.original.timestamp or 0) / 1000)
            except RejectedError as rejection:
                outcomes.append(self._rejected(envelope, rejection))
                continue
            outcomes.append(_Outcome(self._outbox.story(envelope, story)))
            if story.recorded_at > time.time() - _FRESH_SECONDS:
                self._fresh.append(story)
        return outcomes

    async def _comments(self, lane: str, envelopes: Sequence[Envelope]) -> list[_Outcome]:
        parsed, outcomes = await self._parse(envelopes, self._intake.comments)
        complete_until, joined = await self._with_stories(lane, parsed)
        ready = []
        for envelope, job in joined:
            deadline = envelope.deadline or time.time() + self._intake.story_wait_seconds
            if job.lacks_story and complete_until < deadline:
                due = min(time.time() + _HOLD_SECONDS, deadline)
                waiting = envelope.model_copy(update={"deadline": deadline, "due": due})
                outcomes.append(_Outcome(self._outbox.retry(waiting)))
            else:
                ready.append((envelope, job))
        jobs = [job for _, job in ready]
        results = await self._progress.patiently(lane, lambda: self._pipeline.label(jobs))
        return outcomes + [
            self._rejected(envelope, result)
            if isinstance(result, RejectedError)
            else _Outcome(self._outbox.label(envelope, result))
            for (envelope, _), result in zip(ready, results, strict=True)
        ]

    async def _with_stories(
        self, lane: str, parsed: Sequence[tuple[Envelope, Comment]]
    ) -> tuple[float, list[tuple[Envelope, Job]]]:
        """Hold a batch of retries until each has its story or is due. A new comment is due now."""
        wanted = {story_wanted(comment) for _, comment in parsed}
        while True:
            # Read before the table is, so that it vouches for what the table then says.
            complete_until = self._join.complete_until
            stories = self._join.table.find(wanted)
            joined = [
                (each, Job(comment, stories.get(story_wanted(comment)), each.source, _time(each)))
                for each, comment in parsed
            ]
            if all(each.due <= complete_until for each, job in joined if job.lacks_story):
                return complete_until, joined
            self._progress.beat(lane)
            await self._join.look_again_soon()

    async def _parse(
        self, envelopes: Sequence[Envelope], parser: Parser[Input]
    ) -> tuple[list[tuple[Envelope, Input]], list[_Outcome]]:
        parsed, rejected = [], []
        async for envelope in in_turns(envelopes):
            try:
                parsed.append((envelope, envelope.parse(parser)))
            except RejectedError as rejection:
                rejected.append(self._rejected(envelope, rejection))
        return parsed, rejected

    def _rejected(self, envelope: Envelope, rejection: RejectedError) -> _Outcome:
        source = envelope.source.model_dump()
        log.warning("event_rejected", reason=rejection.reason, detail=rejection.detail, **source)
        # Without its traceback, which would keep the whole event alive in the guard's window.
        kept = RejectedError(rejection.reason, rejection.detail)
        return _Outcome(self._outbox.dead_letter(envelope, rejection), kept)

    async def _admitted(self, topic: str, outcomes: Sequence[_Outcome]) -> list[Outgoing]:
        await self._guards[topic].admit(outcome.rejection for outcome in outcomes)
        return [outcome.record for outcome in outcomes]


def _time(envelope: Envelope) -> datetime | None:
    """Some producers write nanoseconds, which is past any date."""
    timestamp = envelope.original.timestamp
    if timestamp and timestamp < _LAST_TIMESTAMP_MS:
        return datetime.fromtimestamp(timestamp / 1000, UTC)
    return None
