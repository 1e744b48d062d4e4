"""From a batch of comments to a batch of labels. Files, streams and training all come here."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple, Self

from rdvi import meters
from rdvi.entities import read
from rdvi.errors import (
    Reason,
    RejectedError,
    SetupError,
    UnavailableError,
    blamed_on_event,
    for_one_event,
)
from rdvi.events import Comment, Degradation, Label, Source
from rdvi.language import choose_language, identifier
from rdvi.linking import Subject
from rdvi.models.answers import Models, Verdict
from rdvi.models.bundle import Bundle
from rdvi.prompt import Question
from rdvi.retrieval import Knowledge, Retriever
from rdvi.stories import Story
from rdvi.wiki.own import OwnPages
from rdvi.wiki.pages import Wiki

# Several times what the model reads. No stage sees more of a text than this.
MAX_TEXT_CHARS = 2000
_HARMLESS = "ok"
_BLANK = re.compile(r"[\s\u200b-\u200f\u2060\ufeff]*")


class Job(NamedTuple):
    comment: Comment
    story: Story | None = None
    source: Source | None = None
    recorded_at: datetime | None = None

    @property
    def lacks_story(self) -> bool:
        return self.story is None and story_wanted(self.comment) is not None

    @property
    def context(self) -> str:
        return (self.comment.context or "").strip() or (self.story.title if self.story else "")

    @property
    def subject(self) -> Subject:
        names = self.story.names if self.story and story_wanted(self.comment) else ()
        text = self.comment.text.strip()
        return Subject(text[:MAX_TEXT_CHARS], self.context[:MAX_TEXT_CHARS], names)


# `Pipeline.label`, or something that stands in front of it.
Labelling = Callable[[Sequence[Job]], Awaitable[list[Label | RejectedError]]]


def story_wanted(comment: Comment) -> str | None:
    """The id of the story that a comment needs. With a context of its own it needs none."""
    return None if (comment.context or "").strip() else comment.news_id


@for_one_event()
def language_of(job: Job, served: Sequence[str]) -> str:
    text, context, _ = job.subject
    if _BLANK.fullmatch(text):
        raise RejectedError(Reason.BLANK_TEXT, "the text is empty or only white space")
    story_tag = job.story.lang if job.story else None
    return choose_language(served, text, job.comment.lang, context, story_tag)


class Pipeline:
    def __init__(
        self,
        bundles: Mapping[str, Bundle],
        wikis: Sequence[Wiki],
        models: Models,
        *,
        own_pages: OwnPages | None = None,
        retrieval: Mapping[str, object] | None = None,
        loaded_first: Sequence[str] = (),
    ) -> None:
        """`retrieval` changes some of the settings that each bundle was trained with."""
        self._languages = list(bundles)
        self._loaded_first = loaded_first or self._languages[:1]
        self._retrieval = {
            language: bundle.manifest.retrieval.model_copy(update=retrieval)
            for language, bundle in bundles.items()
        }
        self._wikis = wikis
        self._models = models
        self._retriever = Retriever(wikis, own_pages, models)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for wiki in self._wikis:
            await wiki.aclose()
        await self._models.aclose()

    async def label(self, jobs: Sequence[Job]) -> list[Label | RejectedError]:
        """A result for each job, in order. An `UnavailableError` means: try the batch again."""
        if not jobs:
            return []
        meters.BATCH_SIZE.observe(len(jobs))
        results: dict[int, Label | RejectedError] = {}
        by_language = defaultdict(list)
        with meters.timed("language"):
            for index, job in enumerate(jobs):
                try:
                    by_language[language_of(job, self._languages)].append(index)
                except RejectedError as rejection:
                    results[index] = rejection
        for language, indices in by_language.items():
            labels = await self._isolate_failures(language, [jobs[index] for index in indices])
            results.update(zip(indices, labels, strict=True))
        return [results[index] for index in range(len(jobs))]

    async def ask(self, language: str, jobs: Sequence[Job]) -> list[tuple[Question, Knowledge]]:
        """The retrieval stage alone: what the detector is given, in training and in use."""
        subjects = [job.subject for job in jobs]
        retrieved = await self._retriever.retrieve(language, subjects, self._retrieval[language])
        return [
            (Question(text, context, tuple(each.text for each in knowledge.evidence)), knowledge)
            for (text, context, _), knowledge in zip(subjects, retrieved, strict=True)
        ]

    async def fetch_ahead(self, story: Story) -> None:
        """Get a story's pages before its comments come."""
        with suppress(RejectedError):
            language = choose_language(self._languages, story.title, story.lang, "", None)
            subject = Subject("", story.title[:MAX_TEXT_CHARS], story.names)
            await self._retriever.linker.link(language, [subject])

    async def warm_up(self) -> None:
        """Load the models, or reach the server that has them."""
        for language in self._loaded_first:
            await self._try_harmless(language)
        if set(self._loaded_first) != {"zh"}:
            # Other scripts need these, whose loading would stall the first batch for a second.
            await asyncio.to_thread(identifier)
            await asyncio.to_thread(read, "Latin words")

    async def _try_harmless(self, language: str) -> None:
        try:
            await self._models.encode(language, [_HARMLESS])
            await self._models.detect(language, [Question(_HARMLESS, _HARMLESS, (_HARMLESS,))])
        except (SetupError, UnavailableError):
            raise
        except Exception as error:
            raise UnavailableError(f"the models fail on any text: {error}") from error

    async def _isolate_failures(
        self, language: str, jobs: Sequence[Job]
    ) -> Sequence[Label | RejectedError]:
        """Halve a batch that fails, until the comment that breaks it stands alone."""
        outcome = await self._attempt(language, jobs)
        if not isinstance(outcome, Exception):
            return outcome
        # A comment is to blame only if it fails again just after a harmless one went through.
        await self._try_harmless(language)
        if len(jobs) > 1:
            halves = jobs[: len(jobs) // 2], jobs[len(jobs) // 2 :]
            return [
                each for half in halves for each in await self._isolate_failures(language, half)
            ]
        outcome = await self._attempt(language, jobs)
        return [blamed_on_event(outcome)] if isinstance(outcome, Exception) else outcome

    async def _attempt(self, language: str, jobs: Sequence[Job]) -> list[Label] | Exception:
        try:
            asked = await self.ask(language, jobs)
            with meters.timed("detector"):
                verdicts = await self._models.detect(language, [question for question, _ in asked])
            return [
                _label(job, language, knowledge, verdict)
                for job, (_, knowledge), verdict in zip(jobs, asked, verdicts, strict=True)
            ]
        except (UnavailableError, SetupError):
            raise
        except Exception as error:
            return error


def _label(job: Job, language: str, knowledge: Knowledge, verdict: Verdict) -> Label:
    comment = job.comment
    degraded = {
        Degradation.NO_NEWS: job.lacks_story,
        Degradation.WIKI_UNAVAILABLE: knowledge.wiki_unavailable,
        Degradation.TRUNCATED: verdict.truncated
        or max(len(comment.text.strip()), len(job.context)) > MAX_TEXT_CHARS,
    }
    probability = round(verdict.probability, 4)
    return Label(
        comment_id=comment.id,
        news_id=comment.news_id,
        ironic=probability >= verdict.threshold,
        probability=probability,
        threshold=verdict.threshold,
        lang=language,
        model=verdict.model,
        entities=knowledge.entities,
        evidence=[
            each if chars == len(each.text) else each.model_copy(update={"text": each.text[:chars]})
            for each, chars in zip(knowledge.evidence, verdict.knowledge_chars, strict=True)
        ],
        degraded=[kind for kind, applies in degraded.items() if applies],
        created_at=comment.created_at or job.recorded_at,
        labeled_at=datetime.now(UTC),
        source=job.source,
        meta=comment.meta,
    )
