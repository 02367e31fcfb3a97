"""Shards: a run's conversations in portions that fit in memory, and that other machines can take."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

from ragtide.history.items import join_items
from ragtide.history.staged import StagedTables
from ragtide.metrics.cases import Item, conversations
from ragtide.records import Row

MOST_ITEMS, MOST_BYTES = 500, 8_000_000


@dataclass(frozen=True)
class Shard(StagedTables):
    COMPRESSION: ClassVar[str] = "lz4"

    size: int = 0
    """The shard holds this many items."""

    def with_retrievals(self, found: Sequence[Row]) -> Self:
        """Add `retrievals` and `contexts`, from each item's retrieval with its `contexts`."""
        contexts = (
            {"item_id": retrieval["item_id"], "rank": rank, **context}
            for retrieval in found
            for rank, context in enumerate(retrieval["contexts"], start=1)
        )
        return self.with_table("retrievals", found).with_table("contexts", contexts)

    def conversations(self, cited_were_seen: bool = False) -> list[list[Item]]:
        return conversations(join_items(self.read).values(), cited_were_seen)


Shards = Sequence[Shard]


class Worked(NamedTuple):
    """A shard with the tables that a stage has added."""

    shard: Shard
    requested: int = 0
    judged: int = 0
    """A judge was needed for `requested` of the shard's scores, and gave `judged` of them."""
    without_temperature: frozenset[str] = frozenset()
    """The judge of these metrics refused the suite's temperature."""


def size(shards: Shards) -> int:
    return sum(shard.size for shard in shards)


def failed(error: str) -> Row:
    """Return the columns of a retrieval or an answer whose call failed."""
    return {"status": "failed", "error": error, "contexts": []}


async def overlapping(
    shards: Shards, work: Callable[[Shard], Awaitable[Worked]], at_once: int = 3
) -> list[Worked]:
    """Work on a few shards at once, so that reading and writing them overlaps with the calls."""
    queue, done = iter(enumerate(shards)), {}

    async def worker() -> None:
        for position, shard in queue:
            done[position] = await work(shard)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(at_once):
                group.create_task(worker())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [done[position] for position in range(len(shards))]
