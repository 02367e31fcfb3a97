"""Asking the system again, to learn whether a drop is real or a chance of its sampling.

The new results are only compared with the run's own. Scoring them would favour the run, since the
baseline is one draw too.
"""

import copy
from collections.abc import Mapping, Sequence
from itertools import chain, zip_longest

from ragtide.calls.retries import run_async
from ragtide.history.store import rows
from ragtide.metrics.base import AnyMetric, ComputedMetric
from ragtide.metrics.cases import Item
from ragtide.metrics.dimensions import HumanMetric
from ragtide.run.context import Run
from ragtide.run.shards import Shard
from ragtide.suite.settings import CallLimits
from ragtide.suite.suite import Suite
from ragtide.tasks.generate import answer_all
from ragtide.tasks.judge import cases
from ragtide.tasks.retrieve import ask_service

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


def repeats(run: Run, worse: Mapping[str, Sequence[str]], others: Sequence[str]) -> dict[str, bool | None]:
    """Return, by metric, whether all that it reads comes back identical, or None if the calls failed.

    `worse` gives each metric's conversations that got worse, and these are asked first.
    """
    changed = list(dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*worse.values())))))
    # One unstable answer often repeats by chance, so a few changed conversations are asked several times.
    further = min(4, MOST_CONVERSATIONS // 2 // len(changed) - 1)
    chosen = list(dict.fromkeys([*changed, *others]))[: MOST_CONVERSATIONS - max(0, further) * len(changed)]
    rules = [metric for metric in run.metrics if isinstance(metric, ComputedMetric) and metric.name in worse]
    first = {item.id: item for item in cases(run, _copy(run, "first", chosen))}
    second = [
        item
        for number, conversations in enumerate([chosen, *[changed] * further], start=1)
        for item in _ask_again(run, number, conversations, any(rule.reads("answer") for rule in rules))
    ]
    found: dict[str, bool | None] = {}
    for rule in rules:
        both = [(_read(rule, first[item.id]), _read(rule, item), item.conversation_id) for item in second]
        known = [(old == new, conversation) for old, new, conversation in both if None not in (old, new)]
        identical = all(same for same, _ in known)
        checked = not {conversation for _, conversation in known}.isdisjoint(worse[rule.name])
        found[rule.name] = identical if checked or not identical else None
    return found


def _ask_again(run: Run, number: int, conversations: Sequence[str], answers: bool) -> list[Item]:
    again, shard = copy.copy(run), _copy(run, f"again-{number}", conversations)
    again.repeat = number
    # A folder's search has no chance in it, so its passages stand.
    if isinstance(run.suite.retriever, CallLimits):
        run_async(ask_service(again, [shard]))
    if answers or run.suite.generator_retrieves:
        run_async(answer_all(again, [shard]))
    return cases(run, shard)


def _copy(run: Run, name: str, conversations: Sequence[str]) -> Shard:
    """Return a shard that holds the run's results for these conversations."""
    shard = Shard(run.attempt.scratch / name, run.attempt.state.run_id, 0)
    ids = "select item_id from items where list_contains($1, conversation_id)"
    with run.attempt.drafts.connect(*_ORDER) as connection:
        for table, order in _ORDER.items():
            found = rows(connection, f"from {table} where item_id in ({ids}) order by {order}", conversations)
            shard.write(table, found)
            shard.items += len(found) * (table == "items")
    return shard


def _read(rule: ComputedMetric, item: Item) -> list[object] | None:
    """Return what the rule reads of the system's results, or None where a call for them failed."""
    if any(rule.reads(need) for need in item.failures):
        return None
    case, read = item.case, list[object]()
    if rule.reads("answer"):
        read.append(case.answer if rule.overlap else case.output)
    if rule.reads("sources"):
        read.append([context.source for context in case.contexts or ()][: rule.depth])
    elif rule.reads("contexts"):
        read.append(case.passages)
    return read
