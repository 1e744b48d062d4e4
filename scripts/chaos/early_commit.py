"""`rdvi`, broken on purpose: it commits each batch before the work, for the auditor to catch."""

from streams.delivery import Batch, Handler, Lane
from workers.cli import main

_deliver = Lane._deliver


async def _commit_first(lane: Lane, batch: Batch, handle: Handler) -> None:
    await lane._member.commit_positions(batch.positions)
    batch.positions = {}
    await _deliver(lane, batch, handle)


if __name__ == "__main__":
    Lane._deliver = _commit_first  # type: ignore[method-assign,assignment]
    main()
