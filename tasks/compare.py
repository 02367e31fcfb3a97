"""Stage 7: each bad item's cause, the comparisons with earlier runs, and the verdict."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import httpx

from ragtide.errors import RagtideError
from ragtide.history.baselines import references
from ragtide.metrics.diagnosis import diagnose, holds_reference, shares
from ragtide.metrics.estimates import deciding_slice
from ragtide.metrics.rule_dimensions import Pending
from ragtide.metrics.verdict import find, verdict
from ragtide.records import Row
from ragtide.report.comparison import compare_runs
from ragtide.report.items import assemble
from ragtide.report.outline import TABLES, Outline, outline, stored_outline
from ragtide.tasks.knowledge import observe
from ragtide.tasks.run import Run, stage
from ragtide.tasks.shards import Shard, Shards


class Compared(NamedTuple):
    verdict: str
    kb_changed: bool
    details: dict[str, Any]


@stage
def compare(run: Run, shards: Shards) -> Compared:
    attempt, suite, drafts = run.attempt, run.suite, run.attempt.drafts
    compared = run.occasion.trigger not in ("import", "calibrate")
    ids = references(attempt.store, suite.name) if compared else {}
    earlier = {role: stored_outline(attempt.store, run_id) for role, run_id in ids.items()}
    drafts.write("documents", ({"source": source, "hash": hash_} for source, hash_ in run.documents.items()))
    drafts.write(
        "diagnoses", (row for shard in shards for row in _diagnoses(run, shard, earlier.get("baseline")))
    )
    with drafts.connect(*TABLES) as connection:
        new = outline(attempt.state.run_id, connection)
    named = suite.gate.metrics if suite.gate else None
    # Scores that wait for a person would leave every run inconclusive.
    usual = [metric.name for metric in run.metrics if not isinstance(metric, Pending)]
    gated = {name: deciding_slice(name) for name in (usual if named is None else named)}
    comparisons: list[dict[str, Any]] = [
        compare_runs(old, new, gated, suite.sample.seed) | {"role": role} for role, old in earlier.items()
    ]
    findings = find(new.estimates, comparisons, suite.gate, gated)
    rows = [row | {"baseline": c["old"], "role": c["role"]} for c in comparisons for row in c.pop("rows")]
    details = {
        "findings": [finding._asdict() for finding in findings],
        "causes": shares(new.items.select("cause", "weight").iter_rows()),
        "comparisons": comparisons,
    }
    drafts.write("comparisons", rows)
    return Compared(verdict(findings), _kb_changed(run), details)


def _diagnoses(run: Run, shard: Shard, baseline: Outline | None) -> Iterator[Row]:
    of_answer = [
        metric.name for metric in run.metrics if metric.reads("answer") and not isinstance(metric, Pending)
    ]
    items = assemble(shard.read)
    earlier = baseline.some(items) if baseline else {}
    for item_id, item in items.items():
        before = earlier.get(item_id)
        item["holds_reference"] = holds_reference(item)
        same = before and before["content_hash"] == item["content_hash"]
        cause = diagnose(item, of_answer, before if same else None)
        yield {"item_id": item_id, "cause": cause, "holds_reference": item["holds_reference"]}


def _kb_changed(run: Run) -> bool:
    try:
        now = observe(run.suite)
        changed = now != run.kb_state or bool(now and now.busy) or run.occasion.overtaken()
    except (RagtideError, httpx.HTTPError):
        # The results are paid for. Not knowing only keeps them from becoming a baseline.
        changed = True
    if changed:
        run.note("The knowledge base changed during this run, so it will not become a baseline by itself.")
    return changed
