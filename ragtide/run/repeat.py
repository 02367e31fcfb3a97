"""Asking the system again, to learn whether a drop is real or a chance of its sampling.

The new results are only compared with the run's own. Scoring them would favour the run, since the
baseline is one draw too.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, zip_longest

from ragtide.calls.retries import run_async
from ragtide.history.staged import StagedTables
from ragtide.history.store import rows
from ragtide.metrics.base import AnyMetric, ComputedMetric
from ragtide.metrics.cases import Item
from ragtide.metrics.dimensions import HumanMetric
from ragtide.metrics.functions import FunctionMetric
from ragtide.run.answering import ask_generator
from ragtide.run.context import Run
from ragtide.run.retrieval import ask_retriever
from ragtide.run.scoring import compute, items_of
from ragtide.run.shards import Shard
from ragtide.suite.settings import CallLimits
from ragtide.suite.suite import Suite

MOST_CONVERSATIONS = 20
_ORDER = {
    "items": "conversation_id, turn",
    "retrievals": "item_id",
    "contexts": "item_id, rank",
    "answers": "item_id",
}


def can_repeat(suite: Suite, metric: AnyMetric) -> bool:
    """Return whether the metric needs no judge, and reads the system's results, not the dataset's."""
    if not isinstance(metric, ComputedMetric) or isinstance(metric, HumanMetric):
        return False
    if metric.reads("answer"):
        return suite.generator is not None
    return metric.reads("contexts") and (suite.retriever is not None or suite.generator_retrieves)


def repeats(
    run: Run, tables: StagedTables, worse: Mapping[str, Sequence[str]], others: Sequence[str]
) -> dict[str, bool | None]:
    """Return, by metric, whether all that it reads comes back identical, or None if the calls failed.

    `worse` gives each metric's conversations that got worse, and these are asked first. A run that is
    finished late asks nothing, since a system that has changed would make a real drop look like chance.
    """
    if run.attempt.is_late:
        return dict.fromkeys(worse)
    changed = list(dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*worse.values())))))
    # One unstable answer often repeats by chance, so a few changed conversations are asked several times.
    further = min(4, MOST_CONVERSATIONS // 2 // len(changed) - 1)
    chosen = list(dict.fromkeys([*changed, *others]))[: MOST_CONVERSATIONS - max(0, further) * len(changed)]
    metrics = [
        metric for metric in run.metrics if isinstance(metric, ComputedMetric) and metric.name in worse
    ]
    first = {item.id: item for item in items_of(run, _copy(run, tables, "first", chosen))}
    second = [
        item
        for number, conversations in enumerate([chosen, *[changed] * further], start=1)
        for item in _ask_again(
            run,
            number,
            _copy(run, tables, f"again-{number}", conversations),
            any(metric.reads("answer") for metric in metrics),
        )
    ]
    found: dict[str, bool | None] = {}
    for metric in metrics:
        both = [(_read(metric, first[item.id]), _read(metric, item), item.conversation_id) for item in second]
        known = [(old == new, conversation) for old, new, conversation in both if None not in (old, new)]
        identical = all(same for same, _ in known)
        if identical and isinstance(metric, FunctionMetric):
            identical = _scores_alike(tables, metric, list(first.values()))
        checked = not {conversation for _, conversation in known}.isdisjoint(worse[metric.name])
        found[metric.name] = identical if checked or not identical else None
    return found


def _ask_again(run: Run, number: int, shard: Shard, answers: bool) -> list[Item]:
    again = replace(run, session=replace(run.session, repeat=number))
    # A folder's search is deterministic, so its passages are kept.
    if isinstance(run.suite.retriever, CallLimits):
        shard = run_async(ask_retriever(again, [shard]))[0].shard
    if answers or run.suite.generator_retrieves:
        shard = run_async(ask_generator(again, [shard]))[0].shard
    return items_of(run, shard)


def _copy(run: Run, tables: StagedTables, name: str, conversations: Sequence[str]) -> Shard:
    """Return a shard that holds the run's results for these conversations."""
    shard = Shard(run.attempt.scratch / name, tables.run_id)
    ids = "select item_id from items where list_contains($1, conversation_id)"
    with tables.connect(*_ORDER) as connection:
        for table, order in _ORDER.items():
            found = rows(connection, f"from {table} where item_id in ({ids}) order by {order}", conversations)
            shard = replace(shard.with_table(table, found), size=shard.size or len(found))
    return shard


def _scores_alike(tables: StagedTables, metric: ComputedMetric, items: list[Item]) -> bool:
    """Return whether the items score the same again. A user's function may vary if it asks a model."""
    again = run_async(compute([metric], items, {}))
    with tables.connect("scores") as connection:
        query = "select item_id, value from scores where metric = $1 and list_contains($2, item_id)"
        before = rows(connection, query, metric.name, [item.id for item in items])
    return all(again[row["item_id"], metric.name].value == row["value"] for row in before)


def _read(metric: ComputedMetric, item: Item) -> list[object] | None:
    """Return what the metric reads of the system's results, or None if a call for them failed."""
    if any(metric.reads(need) for need in item.failures):
        return None
    case, read = item.case, list[object]()
    if metric.reads("answer"):
        read.append(case.answer if metric.overlap else case.output)
    if metric.reads("sources"):
        read.append([context.source for context in case.contexts or ()][: metric.depth])
    elif metric.reads("contexts"):
        read.append(case.passages)
    return read
