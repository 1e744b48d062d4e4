"""Labelling a list of comments that comes with its stories, from a program or over HTTP."""

import asyncio
from collections.abc import Iterable
from contextlib import closing

from rdvi.errors import RejectedError
from rdvi.events import Comment, Label, News, Rejection
from rdvi.parsing import Parser
from rdvi.pipeline import Job, Labelling, story_wanted
from rdvi.stories import Story, StoryTable

Results = list[Label | Rejection]


class ListReader:
    def __init__(self, comment_fields: Iterable[str] = (), news_fields: Iterable[str] = ()) -> None:
        self.comments = Parser(Comment, comment_fields)
        self.news = Parser(News, news_fields)

    async def label(
        self, label: Labelling, comments: Iterable[object], news: Iterable[object]
    ) -> Results:
        """A bad comment costs only itself. A bad story is raised, since others would go without."""
        read = await asyncio.to_thread(self._jobs, comments, news)
        labelled = iter(await label([each for each in read if isinstance(each, Job)]))
        results = (next(labelled) if isinstance(each, Job) else each for each in read)
        return [each if isinstance(each, Label) else Rejection.of(each) for each in results]

    def _jobs(self, records: Iterable[object], news: Iterable[object]) -> list[Job | RejectedError]:
        comments = list(map(self._comment, records))
        found = {}
        if stories := [(self._story(position, each), 0) for position, each in enumerate(news)]:
            with closing(StoryTable()) as table:
                table.add(stories)
                found = table.find({story_wanted(c) for c in comments if isinstance(c, Comment)})
        return [
            Job(each, found.get(story_wanted(each))) if isinstance(each, Comment) else each
            for each in comments
        ]

    def _comment(self, record: object) -> Comment | RejectedError:
        try:
            return self.comments.from_object(record)
        except RejectedError as rejection:
            return rejection

    def _story(self, position: int, record: object) -> Story:
        try:
            return Story.of(self.news.from_object(record))
        except RejectedError as bad:
            raise RejectedError(bad.reason, f"news.{position}: {bad.detail}") from None
