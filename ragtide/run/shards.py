"""Shards: a run's conversations in portions that fit in memory, and that other machines can take."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import polars as pl

from ragtide.history.items import join_items
from ragtide.history.staged import StagedTables
from ragtide.metrics.cases import Item, conversations
from ragtide.records import Row

MOST_ITEMS, MOST_BYTES = 500, 8_000_000
CARRIED = "carried"
"""This part of a shard's `answers` holds those of an earlier run, until the generator has added the rest."""
_CARRIED_FILE = frozenset({f"answers.{CARRIED}.parquet"})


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

    def carried(self) -> list[Row]:
        return list(replace(self, names=self.names & _CARRIED_FILE).read("answers"))

    def with_answers(self, answers: Sequence[Row]) -> Self:
        """Write all the answers, in place of any that were carried."""
        return replace(self, names=self.names - _CARRIED_FILE).with_table("answers", answers)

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


def numbered(items: pl.DataFrame, fewest: int = 1) -> pl.DataFrame:
    """Give each item its `shard`, from its `conversation_id` and its `size` in bytes.

    Conversations are assigned by hash, so that a block of bad rows cannot look like a server that is down.
    """
    share = pl.max_horizontal(pl.col("size") / MOST_BYTES, 1 / MOST_ITEMS, fewest / items.height)
    conversations = (
        items.group_by("conversation_id").agg(share=share.sum()).sort(pl.col("conversation_id").hash(0))
    )
    numbers = conversations.select("conversation_id", shard=(pl.col("share").cum_sum() - 1e-9).floor())
    return items.join(numbers, on="conversation_id", maintain_order="left")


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
