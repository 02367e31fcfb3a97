"""Shards: a run's conversations in portions that fit in memory, and that other machines can take."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from ragtide.history.staged import StagedTables
from ragtide.records import Row

MOST_ITEMS, MOST_BYTES = 500, 8_000_000


class Shard(StagedTables):
    def __init__(self, folder: Path, run_id: str, items: int) -> None:
        super().__init__(folder, run_id, "lz4")
        self.items = items


Shards = Sequence[Shard]


def write_retrieved(shard: Shard, found: list[Row]) -> None:
    """From each item's retrieval, with its `contexts`."""
    shard.write("retrievals", found)
    shard.write(
        "contexts",
        (
            {"item_id": retrieval["item_id"], "rank": rank, **context}
            for retrieval in found
            for rank, context in enumerate(retrieval["contexts"], start=1)
        ),
    )


def size(shards: Shards) -> int:
    return sum(shard.items for shard in shards)


async def overlapping(shards: Shards, work: Callable[[Shard], Awaitable[None]], at_once: int = 3) -> None:
    """The next shard is made ready, and the last one written, while the calls of one are under way."""
    queue = iter(shards)

    async def worker() -> None:
        for shard in queue:
            await work(shard)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(at_once):
                group.create_task(worker())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
