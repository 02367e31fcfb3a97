"""Before stage 4, after a sync: keep the last run's answers where the generator would be asked the same.

A hosted model can change under its name, so some of those conversations are asked again and scored. If they
got worse or better, nothing is carried.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from ragtide.calls.journal import Call
from ragtide.calls.tokens import total
from ragtide.language.translation import stored
from ragtide.metrics.base import AnyMetric
from ragtide.metrics.dimensions import HumanMetric
from ragtide.metrics.stats.comparison import SYSTEM
from ragtide.metrics.stats.spot_check import Outcome, first_look, outcome
from ragtide.records import Row, digest
from ragtide.run.carrying import last_run, standing_answers, why_not_carried
from ragtide.run.context import Run
from ragtide.run.shards import CARRIED, Shard, Shards
from ragtide.suite.continuous import Gate
from ragtide.tasks.generate import generate
from ragtide.tasks.judge import Judged, judge
from ragtide.tasks.stage import stage

_ENDINGS = {
    "as_good": stored(
        "{count:,} unchanged conversations were asked again as a check, and there are no others"
    ),
    "doubtful": stored(
        "{count:,} unchanged conversations were asked again as a check, and may have got worse"
    ),
    "worse": stored("{count:,} unchanged conversations were asked again as a check, and got worse"),
    "better": stored("{count:,} unchanged conversations were asked again as a check, and got better"),
}


class Carried(NamedTuple):
    shards: Shards
    """Each shard has the answers that are carried, so that the generator is asked only for the others."""
    judge_calls: int = 0
    """The check made this many calls to a judge."""

    def counted_in(self, judged: Judged) -> Judged:
        """Count the check's calls as made, although the judge stage has since reused their verdicts."""
        return judged._replace(
            calls_made=judged.calls_made + self.judge_calls,
            calls_reused=max(0, judged.calls_reused - self.judge_calls),
        )


def carry(run: Run, shards: Shards) -> Carried:
    """Add the answers to carry, and keep in the run's state what was carried or why nothing was."""
    run.attempt.state.carrying = None
    if not (run.request.only_changed and run.suite.generator):
        return Carried(shards)
    metrics = [metric for metric in run.metrics if metric.reads("answer")]
    checkable = [metric for metric in metrics if not isinstance(metric, HumanMetric)]
    if run.request.fresh:
        return _nothing(run, shards, stored("the run is --fresh"))
    if why := why_not_carried(run.suite):
        return _nothing(run, shards, why)
    if metrics and not checkable:
        return _nothing(
            run, shards, stored("only people score the answers, so a worse generator would go unnoticed")
        )
    if not (source := last_run(run)):
        return _nothing(run, shards, stored("the suite has no earlier run"))
    offered = find_unchanged(run, source, shards)
    turns = _carried_items(offered)
    if not turns:
        why = stored(
            "run {run} has no answer of the last seven days from the same generator and passages", run=source
        )
        if all(row["must_pass"] for shard in shards for row in shard.read("items", "must_pass")):
            why = stored("every item is `must_pass`")
        return _nothing(run, shards, why)
    before = run.session.journal.appended.copy()
    # The run waits for the check's outcome, so its few verdicts do not go in a batch.
    at_once = replace(run.session, may_batch=False)
    checked, found = _check(replace(run, metrics=checkable, session=at_once), offered, turns)
    made = run.session.journal.appended - before
    judge_calls = made["judge", "ok"] + made["judge", "failed"]
    if found != "as_good" or len(checked) == len(turns):
        why = _ENDINGS[found].format(count=len(checked))
        return _nothing(run, shards, why)._replace(judge_calls=judge_calls)
    asked = {item_id for conversation in checked for item_id in turns[conversation]}
    kept = [
        shard.with_table("answers", [row for row in shard.carried() if row["item_id"] not in asked], CARRIED)
        for shard in offered
    ]
    run.attempt.state.carrying = _summary(run, source, kept, asked)
    return Carried(kept, judge_calls)


@stage
def find_unchanged(run: Run, source: str, shards: Shards) -> Shards:
    return standing_answers(run, source, shards)


def _nothing(run: Run, shards: Shards, why: str) -> Carried:
    run.attempt.state.carrying = {"items": 0, "why_not": why}
    return Carried(shards)


def _carried_items(shards: Shards) -> dict[str, list[str]]:
    """Return the ids of the items that have an answer to carry, by conversation."""
    found = defaultdict(list)
    for shard in shards:
        answered = {row["item_id"] for row in shard.carried()}
        for row in shard.read("items", "item_id", "conversation_id"):
            if row["item_id"] in answered:
                found[row["conversation_id"]].append(row["item_id"])
    return found


def _check(run: Run, shards: Shards, turns: dict[str, list[str]]) -> tuple[list[str], Outcome]:
    """Ask random conversations again, and twice as many for as long as the outcome is in doubt."""
    # The seed stays with the journal, so a run that is continued checks the same conversations.
    order = sorted(turns, key=lambda conversation: digest(run.attempt.state.seed, conversation))
    # An answer that this run paid for before it was stopped is newer than one to carry.
    paid = {call.item_id for call in run.session.journal if call.stage == "generate" and not call.error}
    order.sort(key=lambda conversation: paid.isdisjoint(turns[conversation]))
    size = max(first_look(len(order)), sum(not paid.isdisjoint(own) for own in turns.values()))
    if size == len(order):
        return order, "as_good"
    gains: dict[str, list[tuple[str, float]]] = defaultdict(list)
    done = 0
    while True:
        ids = {item_id: conversation for conversation in order[done:size] for item_id in turns[conversation]}
        old = _scores(run, _part(run, shards, ids, "carried", with_answers=True))
        new = _scores(run, generate(run, _part(run, shards, ids, "asked-again", with_answers=False)))
        for (item_id, name), value in old.items():
            gains[name].append((ids[item_id], new[item_id, name] - value))
        found = outcome(gains, (run.suite.gate or Gate()).max_drop, run.suite.sample.seed)
        if found != "doubtful" or size == len(order):
            return order[:size], found
        done, size = size, min(len(order), 2 * size)


def _part(run: Run, shards: Shards, ids: Collection[str], name: str, with_answers: bool) -> Shards:
    tables = ("items", "retrievals", "contexts", *(["answers"] if with_answers else []))
    part = Shard(run.attempt.scratch / name, run.attempt.state.run_id, size=len(ids))
    for table in tables:
        part = part.with_table(
            table, (r for shard in shards for r in shard.read(table) if r["item_id"] in ids)
        )
    return [part]


def _scores(run: Run, shards: Shards) -> dict[tuple[str, str], float]:
    """Return how good each answer is, from 0 to 1, by item and metric. `SYSTEM` is whether it was given."""
    shards = judge(run, shards).shards
    if run.session.only_counts:
        return {}
    metrics = {metric.name: metric for metric in run.metrics}
    found = {
        (row["item_id"], SYSTEM): float(row["status"] != "failed")
        for shard in shards
        for row in shard.read("answers", "item_id", "status")
    }
    for shard in shards:
        for row in shard.read("scores", "item_id", "metric", "value"):
            found[row["item_id"], row["metric"]] = _goodness(metrics[row["metric"]], row["value"])
    return found


def _goodness(metric: AnyMetric, value: float | None) -> float:
    """An answer without a score counts as the worst, since it does not show that the generator is sound."""
    if value is None:
        return 0.0
    return value if metric.higher_is_better else 1 - value


def _avoidable(calls: Iterable[Call], asked: Collection[str]) -> Iterator[Call]:
    """Yield the check's calls that carrying would have saved.

    The old answer is scored before the new one is generated. If that took a call, as under a new judge, a
    carried answer needs that verdict too.
    """
    generated, needed_anyway = set(), set()
    for call in (call for call in calls if call.item_id in asked and not (call.restored or call.error)):
        if call.stage == "generate":
            generated.add(call.item_id)
            yield call
        elif call.stage == "judge" and call.item_id not in generated:
            needed_anyway.add((call.item_id, call.metric))
        elif call.stage == "judge" and (call.item_id, call.metric) not in needed_anyway:
            yield call


def _summary(run: Run, source: str, shards: Shards, asked: Collection[str]) -> Row:
    """Describe what was carried. The saving is what the check spent on an item, for each one carried."""
    times, session = Counter(row["made_at"] for shard in shards for row in shard.carried()), run.session
    calls = list(_avoidable(session.journal, asked))
    scale, cost = times.total() / len(asked), total(map(session.budget.cost, calls))
    found = {"items": times.total(), "from": source, "since": min(times).isoformat(), "checked": len(asked)}
    if session.only_counts:
        return found
    return found | {
        "calls_saved": round(scale * len(calls)),
        "cost_saved": None if cost is None else round(scale * cost, 12),
    }
