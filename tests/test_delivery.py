"""A lane, under every order in which its batches can finish. The broker is a list."""

import asyncio
from collections import deque

from hypothesis import given
from hypothesis import strategies as st

from streams.delivery import BATCHES_IN_FLIGHT, Lane
from streams.progress import Progress


class Log:
    """Each fetch brings one record, which is its own offset. Two partitions take turns."""

    def __init__(self, count, lost_after):
        self.unread = deque(range(count))
        self.published, self.commits = [], []
        self.lost_after = lost_after

    async def fetch(self, topic):
        if not self.unread:
            await asyncio.Event().wait()
        record = self.unread.popleft()
        return [record], {record % 2: record}

    async def drain(self, unsent):
        await turns(3)
        self.published += unsent

    async def commit_positions(self, positions):
        await turns(3)
        self.commits.append((positions, len(self.published)))
        return len(self.commits) <= self.lost_after


async def turns(count):
    for _ in range(count):
        await asyncio.sleep(0)


async def run(delays, lost_after):
    log, agents = Log(len(delays), lost_after), []
    lane = Lane("comments", log, log, Progress(60))

    async def handle(records):
        await turns(delays[records[0]])
        return records

    async def agent(batch):
        agents.append(asyncio.create_task(lane.deliver(batch, handle)))

    feeding = asyncio.create_task(lane.feed(agent))
    await turns(sum(delays) + 20 * len(delays))
    await lane.close()
    await asyncio.gather(feeding, *agents)
    return log


@given(st.lists(st.integers(0, 40), min_size=1, max_size=25), st.integers(0, 30))
def test_results_go_out_once_and_in_order_and_no_commit_is_ahead_of_them(delays, lost_after):
    log = asyncio.run(run(delays, lost_after))
    assert log.published == list(range(len(log.published)))
    assert all(max(positions.values()) == count - 1 for positions, count in log.commits)
    assert len(log.commits) <= lost_after + 1
    if len(log.commits) <= lost_after:
        committed = dict(each for positions, _ in log.commits for each in positions.items())
        assert committed == {record % 2: record for record in range(len(delays))}


async def test_batches_that_waited_for_a_slow_one_share_its_commit():
    log = await run([40] + [0] * (BATCHES_IN_FLIGHT - 1), lost_after=9)
    assert [count for _, count in log.commits] == [BATCHES_IN_FLIGHT]
