"""Stage 7: each bad item's cause, the comparisons with earlier runs, and the verdict."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import httpx
import polars as pl

from ragtide.errors import RagtideError
from ragtide.history.baselines import find_baselines
from ragtide.history.digest import TABLES, RunDigest, digest_of
from ragtide.history.items import join_items
from ragtide.history.staged import StagedTables
from ragtide.language.translation import stored
from ragtide.metrics.base import Need
from ragtide.metrics.diagnosis import STALE, diagnose, holds_reference, shares
from ragtide.metrics.dimensions import HumanMetric
from ragtide.metrics.stats.checks import SET_BASELINE, Evidence, drops
from ragtide.metrics.stats.comparison import VALUE
from ragtide.metrics.stats.estimates import deciding_slice
from ragtide.metrics.stats.gate import THROUGH_FAILED_CALLS, find, verdict
from ragtide.metrics.stats.must_pass import unmet
from ragtide.records import Row
from ragtide.report.comparison import compare_runs, compare_unpaired, paired
from ragtide.run.context import Run
from ragtide.run.earlier import Earlier
from ragtide.run.repeat import can_repeat, repeats
from ragtide.run.shards import Shard, Shards
from ragtide.run.sources import unmatched
from ragtide.run.system_usage import system_usage
from ragtide.suite.continuous import Gate
from ragtide.systems.kb_state import observe
from ragtide.tasks.stage import stage

_STALE_NEEDS: tuple[Need, ...] = ("reference", "evidence")


class Compared(NamedTuple):
    tables: StagedTables
    verdict: str
    kb_changed: bool
    baseline: str | None
    """This is the suite's baseline from now on. It is this run if this is the first."""
    details: dict[str, Any]
    columns: Mapping[str, Any] = {}
    """These columns of the run's row in `runs` are not the usual ones, as in a rescoring."""


@stage
def compare(run: Run, tables: StagedTables, shards: Shards, earlier: Earlier) -> Compared:
    state, gate = run.attempt.state, run.suite.gate
    tables = with_diagnoses(run, tables, shards, earlier)
    with tables.connect(*TABLES) as connection:
        new = digest_of(state.run_id, connection)
    evidence, by_item = own_evidence(run, new, shards), not gate or gate.paired
    against = partial(compare_runs, seed=run.suite.sample.seed) if by_item else compare_unpaired
    comparisons: list[Row] = [
        against(old, new, evidence.gated) | {"role": role} for role, old in earlier.runs.items()
    ]
    evidence = replace(
        evidence,
        comparisons=comparisons,
        no_baseline=_no_baseline(run, earlier),
        changed_items=earlier.changed_items,
        not_rescored=earlier.not_rescored,
        usage=system_usage(run, tables),
    )
    # Asking again costs calls, and cannot change the verdict of a run that has failed.
    if gate and by_item and verdict(find(evidence)) != "fail":
        evidence = replace(evidence, unchecked=_mark_repeatable(run, tables, gate, comparisons, earlier, new))
    findings, kb_changed = find(evidence), _kb_changed(run)
    kinds = {finding["kind"] for finding in findings}
    state.failed_calls = (
        verdict(findings) == "inconclusive"
        and bool(kinds & THROUGH_FAILED_CALLS)
        and (bool(evidence.unchecked) or any(row["failed"] for row in new.estimates))
    )
    is_first = not (earlier.baseline or run.request.trial or kb_changed or kinds - {"no_baseline"})
    # Another run may have become the baseline since this one began.
    is_first = is_first and not find_baselines(run.attempt.store, run.suite.name).baseline
    tables = tables.with_table(
        "comparisons",
        (row | {"baseline": c["old"], "role": c["role"]} for c in comparisons for row in c.pop("rows")),
    )
    details = {
        "findings": findings,
        "causes": shares(new.items.select("cause", "weight").iter_rows()),
        "comparisons": comparisons,
        "system": {name: usage.value for name, usage in evidence.usage.items()},
    }
    return Compared(
        tables, verdict(findings), kb_changed, state.run_id if is_first else earlier.baseline, details
    )


def own_evidence(run: Run, new: RunDigest, shards: Shards) -> Evidence:
    """Return what the gate reads of the run's own scores."""
    gate = run.suite.gate
    # Scores that wait for a person would leave every run inconclusive.
    usual = [metric.name for metric in run.metrics if not isinstance(metric, HumanMetric)]
    gated = {
        name: deciding_slice(name) for name in (usual if not gate or gate.metrics is None else gate.metrics)
    }
    evidence = Evidence(gate, new.estimates, gated, stale_shares=_stale_shares(run, new, gated, shards))
    if any(metric.reads("gold_ids") for metric in run.metrics):
        # A folder retriever's sources were checked before the run, but a copy says nothing of a system's.
        sources = replace(new, documents={}) if run.suite.documents else new
        evidence = replace(evidence, unmatched_sources=unmatched(sources))
    if gate:
        held = [metric for metric in run.metrics if metric.name in {*gated, *gate.min, *gate.max}]
        failed, unscored = unmet(held, _must_pass_items(shards))
        evidence = replace(evidence, must_pass_failed=failed, must_pass_unscored=unscored)
    return evidence


def _stale_shares(run: Run, new: RunDigest, gated: Collection[str], shards: Shards) -> dict[str, float]:
    """A few stale items can be most of those that have a reference, so each metric has its own share."""
    stale = new.items.filter(cause=STALE)
    if stale.is_empty():
        return {}
    found = {"": float(stale["weight"].sum()) / float(new.items["weight"].sum())}
    rows = (row for shard in shards for row in shard.read("items", "item_id", "reference", "evidence"))
    weights = dict(stale.select("item_id", "weight").iter_rows())
    items = [row for row in rows if row["item_id"] in weights]
    for metric in (metric for metric in run.metrics if metric.name in gated):
        needs = [need for need in _STALE_NEEDS if metric.reads(need)]
        if set_aside := sum(weights[row["item_id"]] for row in items if any(row[need] for need in needs)):
            scored = new.scores.filter(metric=metric.name, status="scored").join(new.items, on="item_id")
            found[metric.name] = set_aside / (set_aside + float(scored["weight"].sum()))
    return found


def with_diagnoses(run: Run, tables: StagedTables, shards: Shards, earlier: Earlier) -> StagedTables:
    return tables.with_table(
        "diagnoses", (row for shard in shards for row in _diagnoses(run, shard, earlier))
    )


def _no_baseline(run: Run, earlier: Earlier) -> str:
    if not earlier.baseline:
        return stored("{suite} had no baseline in this store, so nothing was compared.", suite=run.suite.name)
    lost = stored("The baseline, run {run}, is deleted or damaged.", run=earlier.baseline)
    text = f"{lost} {SET_BASELINE}"
    if "baseline" not in earlier.runs and not (run.suite.gate and run.suite.gate.needs_baseline):
        run.attempt.note(text)
    return text


def _mark_repeatable(
    run: Run, tables: StagedTables, gate: Gate, comparisons: Sequence[Row], earlier: Earlier, new: RunDigest
) -> list[str]:
    """Set `repeatable` on the drops that chance could explain, and return the metrics left unchecked."""
    metrics = {metric.name: metric for metric in run.metrics if can_repeat(run.suite, metric)}
    doubtful: list[Row] = []
    worse: dict[str, list[str]] = defaultdict(list)
    for comparison in comparisons:
        own = [row for row in drops(comparison, gate, VALUE) if row["metric"] in metrics]
        doubtful += own
        pairs = paired(earlier.runs[comparison["role"]], new) if own else pl.DataFrame()
        for name in (row["metric"] for row in own):
            gain = (pl.col("value") - pl.col("old")) * (1 if metrics[name].higher_is_better else -1)
            worse[name] += (
                pairs.filter(gain < 0, metric=name).sort(gain, "item_id")["conversation_id"].to_list()
            )
    if not doubtful:
        return []
    found = repeats(run, tables, worse, new.items.filter(~pl.col("call_failed"))["conversation_id"].to_list())
    for row in doubtful:
        row["repeatable"] = found[row["metric"]]
    return [name for name, repeatable in found.items() if repeatable is None]


def _must_pass_items(shards: Shards) -> Iterator[Row]:
    for shard in shards:
        if any(row["must_pass"] for row in shard.read("items", "must_pass")):
            yield from (item for item in join_items(shard.read).values() if item["must_pass"])


def _diagnoses(run: Run, shard: Shard, earlier: Earlier) -> Iterator[Row]:
    of_answer = [
        metric for metric in run.metrics if metric.reads("answer") and not isinstance(metric, HumanMetric)
    ]
    items = join_items(shard.read)
    digests = [old.some(items) for old in earlier.runs.values()]
    for item_id, item in items.items():
        found = (old[item_id] for old in digests if item_id in old)
        same = [before for before in found if before["content_hash"] == item["content_hash"]]
        item["holds_reference"] = holds_reference(item)
        # A run in which the item went well says most about what has changed since.
        cause = diagnose(item, of_answer, min(same, key=lambda before: before["cause"] != "ok", default=None))
        yield {"item_id": item_id, "cause": cause, "holds_reference": item["holds_reference"]}


def _kb_changed(run: Run) -> bool:
    try:
        now = observe(run.suite)
        changed = now != run.kb_state or bool(now and now.busy) or run.request.trigger.is_superseded()
    except (RagtideError, httpx.HTTPError):
        # The results are paid for, so the run goes on. It only cannot become a baseline.
        changed = True
    if changed:
        run.attempt.note(
            stored("The knowledge base changed during this run, so it will not become a baseline by itself.")
        )
    return changed
