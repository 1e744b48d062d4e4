"""Work on the event loop leaves room for other tasks."""

import asyncio
import time

from rdvi.turns import in_turns


async def test_another_task_runs_between_slow_items_and_none_is_skipped():
    seen = []
    asyncio.get_running_loop().call_soon(seen.append, "other")
    async for number in in_turns(range(3)):
        time.sleep(0.01)
        seen.append(number)
    assert seen.index("other") <= 1
    assert [each for each in seen if each != "other"] == [0, 1, 2]
