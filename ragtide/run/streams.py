"""Streams that ended early but cleanly, where the suite does not say what the closing event is."""

from itertools import dropwhile

from ragtide.run.context import Run
from ragtide.run.shards import Shard, Shards, failed
from ragtide.systems.events import BROKE_OFF, CLOSED, UNCLOSED


def without_broken_streams(run: Run, shards: Shards) -> Shards:
    """Fail the answers whose stream had no closing event, if others in the run had one."""
    reasons = {row["finish_reason"] for shard in shards for row in shard.read("answers", "finish_reason")}
    if UNCLOSED not in reasons:
        return shards
    if CLOSED in reasons:
        return [_failing_unclosed(run, shard) for shard in shards]
    run.attempt.note(
        "No stream had a closing event, so one that ended early would look whole. "
        "If the service sends such an event, set `done` to its path."
    )
    return shards


def _failing_unclosed(run: Run, shard: Shard) -> Shard:
    answers = {row["item_id"]: row for row in shard.read("answers")}
    errors = {}
    for turns in shard.conversations():
        rest = dropwhile(lambda item: answers[item.id]["finish_reason"] != UNCLOSED, turns)
        for later, item in enumerate(rest):
            error = "an earlier turn of the conversation failed." if later else BROKE_OFF
            errors[item.id] = {"item_id": item.id, **failed(error)}
    if run.suite.generator_retrieves:
        retrievals = [errors.get(row["item_id"], row) for row in shard.read("retrievals")]
        contexts = [row for row in shard.read("contexts") if row["item_id"] not in errors]
        shard = shard.with_table("retrievals", retrievals).with_table("contexts", contexts)
    return shard.with_table("answers", (answers | errors).values())
