"""What the system under test takes to answer one question: its latency and its cost."""

import math
from collections import defaultdict

import numpy as np

from ragtide.history.staged import StagedTables
from ragtide.history.store import rows
from ragtide.language.translation import stored
from ragtide.metrics.stats.checks import Usage
from ragtide.records import Row
from ragtide.run.context import Run
from ragtide.suite.continuous import USAGE_LIMITS

_SECTIONS = {"retrieve": "retriever", "generate": "generator"}
_ITEMS = """
select item_id, retrievals.latency as retrieve, answers.latency as generate,
    coalesce(retrievals.status = 'failed', false) or coalesce(answers.status = 'failed', false) as failed
from items left join retrievals using (item_id) left join answers using (item_id)
where made_in is null or answers.latency is not null
"""
"""This SQL leaves out the answers that were carried over, as the system was not timed on them."""
_SHARES = {"latency_p50": 0.5, "latency_p95": 0.95}
_NEVER = 1e12
"""A failed call is given this many seconds, as infinity cannot be interpolated."""


def system_usage(run: Run, tables: StagedTables) -> dict[str, Usage]:
    """Return the figures that `[gate] max` can limit. A metric of the same name keeps that name."""
    found = _measure(run, tables)
    return {name: found[name] for name in USAGE_LIMITS if name not in run.suite.metrics}


def _measure(run: Run, tables: StagedTables) -> dict[str, Usage]:
    stages = [stage for stage, section in _SECTIONS.items() if getattr(run.suite, section)]
    # RetrieveAndGenerate searches by itself. The separate retrieval is made only to be scored.
    stages = ["generate"] if run.suite.retrieves_and_generates else stages
    if not stages:
        return _logged(tables)
    with tables.connect("items", "retrievals", "answers") as connection:
        items = rows(connection, _ITEMS)
    answered = [item for item in items if not item["failed"]]
    if not answered:
        return dict.fromkeys(USAGE_LIMITS, Usage(None, unknown=stored("every call to the system failed.")))
    if untimed := sum(any(item[stage] is None for stage in stages) for item in answered):
        why = stored("the system was not called for {count:,} of the items.", count=untimed)
        return dict.fromkeys(USAGE_LIMITS, Usage(None, unknown=why))
    costs, waits = _calls(run)
    seconds = [sum(item[stage] for stage in stages) + waits[item["item_id"]] for item in answered]
    with_failed = seconds + [_NEVER] * (len(items) - len(answered))
    found = {
        name: Usage(float(np.quantile(seconds, share)), float(np.quantile(with_failed, share)))
        for name, share in _SHARES.items()
    }
    paid = [costs.get((stage, item["item_id"]), 0.0) for item in answered for stage in stages]
    if unknown := paid.count(None):
        why = stored("{count:,} of the system's calls have no token counts or no price.", count=unknown)
        return found | {"cost_per_item": Usage(None, unknown=why)}
    return found | {"cost_per_item": Usage(round(math.fsum(filter(None, paid)) / len(answered), 12))}


def _logged(tables: StagedTables) -> dict[str, Usage]:
    """Return the latencies that the dataset's own rows give, weighted as the sample is."""
    found = dict.fromkeys(USAGE_LIMITS, Usage(None, unknown=stored("the suite calls no system.")))
    with tables.connect("items", "answers") as connection:
        items = rows(connection, "select latency, weight from items left join answers using (item_id)")
    if not (timed := [item for item in items if item["latency"] is not None]):
        return found

    def quantile(among: list[Row], share: float) -> float:
        seconds = [_NEVER if item["latency"] is None else item["latency"] for item in among]
        if len({item["weight"] for item in among}) == 1:
            return float(np.quantile(seconds, share))
        return float(
            np.quantile(seconds, share, weights=[item["weight"] for item in among], method="inverted_cdf")
        )

    # A row without a latency may be a request that never ended.
    return found | {
        name: Usage(quantile(timed, share), quantile(items, share)) for name, share in _SHARES.items()
    }


def _calls(run: Run) -> tuple[dict[tuple[str, str | None], float | None], dict[str | None, float]]:
    """Return the cost of each stage's result for an item, and each item's seconds in tries that failed.

    A stage that runs on this machine makes no call, and costs nothing.
    """
    costs, waits = {}, defaultdict[str | None, float](float)
    failed = defaultdict[tuple[str, str], float](float)
    for call in (call for call in run.attempt.journal if call.stage in _SECTIONS):
        if call.error is None:
            costs[call.stage, call.item_id] = run.session.budget.cost(call)
            waits[call.item_id] += failed[call.run_id, call.key]
        else:
            failed[call.run_id, call.key] += call.latency or 0
    return costs, waits
