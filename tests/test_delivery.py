"""A lane, under every order in which its batches can finish. The broker is a list."""

import asyncio
from collections import deque

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streams import delivery
from streams.delivery import BATCH_RECORDS, RECORDS_IN_FLIGHT, Lane
from streams.progress import Progress


class Log:
    """A position is the count of records so far. Two partitions take turns."""

    def __init__(self, sizes, lost_after):
        self.unread = deque(sizes)
        self.fetched = self.committed = self.most_uncommitted = 0
        self.positions, self.published, self.commits = {}, [], []
        self.lost_after = lost_after

    async def fetch(self, topic):
        if not self.unread:
            await asyncio.Event().wait()
        await turns(0 if self.unread[0] else 10)
        first, self.fetched = self.fetched, self.fetched + self.unread.popleft()
        self.most_uncommitted = max(self.most_uncommitted, self.fetched - self.committed)
        if self.fetched > first:
            self.positions[len(self.unread) % 2] = self.fetched
        return list(range(first, self.fetched)), dict(self.positions)

    async def drain(self, unsent):
        await turns(3)
        self.published += unsent

    async def commit_positions(self, positions):
        await turns(3)
        self.commits.append((positions, len(self.published)))
        if kept := len(self.commits) <= self.lost_after:
            self.committed = max(positions.values())
        return kept


async def turns(count):
    for _ in range(count):
        await asyncio.sleep(0)


async def run(sizes, delays=(), lost_after=99, closed_after=None):
    """A size of 0 is a fetch that comes back empty."""
    log, agents, delays = Log(sizes, lost_after), [], deque(delays)
    lane = Lane("comments", log, log, Progress(60))

    async def handle(records):
        await turns(delays.popleft() if delays else 0)
        return records

    async def agent(batch):
        agents.append(asyncio.create_task(lane.deliver(batch, handle)))

    feeding = asyncio.create_task(lane.feed(agent))
    await turns(sum(delays) + 20 * len(sizes) if closed_after is None else closed_after)
    log.committed_before_close = log.committed
    await lane.close()
    await asyncio.gather(feeding, *agents)
    return log


SIZES = st.lists(st.sampled_from([0, 1, 3, 30, 40, BATCH_RECORDS]), min_size=1, max_size=25)
DELAYS = st.lists(st.integers(0, 40), max_size=25)


@given(SIZES, DELAYS, st.integers(0, 30))
def test_results_go_out_once_and_in_order_and_no_commit_is_ahead_of_them(sizes, delays, lost_after):
    log = asyncio.run(run(sizes, delays, lost_after))
    assert log.published == list(range(len(log.published)))
    assert all(max(positions.values()) == count for positions, count in log.commits)
    assert len(log.commits) <= lost_after + 1
    assert log.most_uncommitted <= RECORDS_IN_FLIGHT
    if len(log.commits) <= lost_after:
        committed = dict(each for positions, _ in log.commits for each in positions.items())
        assert committed == log.positions
        assert len(log.published) == sum(sizes)


@given(SIZES, DELAYS, st.integers(1, 200))
def test_a_lane_that_closes_at_any_moment_commits_all_that_it_published(sizes, delays, moment):
    log = asyncio.run(run(sizes, delays, closed_after=moment))
    assert log.committed == len(log.published)


@pytest.mark.parametrize(("size", "batches"), [(3, 1), (40, 2), (BATCH_RECORDS, 2)])
async def test_a_second_batch_starts_only_behind_a_large_one(size, batches):
    log = await run([size] * 3, delays=[100], closed_after=50)
    assert log.fetched == batches * size


async def test_small_batches_share_a_commit_until_the_topic_goes_quiet(monkeypatch):
    monkeypatch.setattr(delivery, "_COMMIT_SECONDS", 3600)
    log = await run([1] * 10 + [0] * 3)
    assert len(log.commits) == 2
    assert log.committed_before_close == 10
