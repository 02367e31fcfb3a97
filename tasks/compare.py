"""Stage 7: each bad item's cause, the comparisons with earlier runs, and the verdict."""

from pathlib import Path
from typing import Any, NamedTuple

import httpx

from ragtide.errors import RagtideError
from ragtide.history.attempt import read
from ragtide.history.baselines import references
from ragtide.metrics.diagnosis import diagnose, shares
from ragtide.metrics.estimates import deciding_slice
from ragtide.metrics.rule_dimensions import Pending
from ragtide.metrics.verdict import find, verdict
from ragtide.report.comparison import compare_runs
from ragtide.report.items import assemble, run_items
from ragtide.tasks.knowledge import observe
from ragtide.tasks.run import Run, stage


class Compared(NamedTuple):
    verdict: str
    kb_changed: bool
    details: dict[str, Any]
    tables: list[Path]


@stage
def compare(run: Run, tables: list[Path]) -> Compared:
    attempt, suite, drafts = run.attempt, run.suite, {table.stem: table for table in tables}
    drafts["documents"] = attempt.write(
        "documents", ({"source": s, "hash": h} for s, h in run.documents.items())
    )
    new = assemble(attempt.state.run_id, lambda name: read(drafts[name]) if name in drafts else ())
    of_answer = [
        metric.name for metric in run.metrics if metric.reads("answer") and not isinstance(metric, Pending)
    ]
    compared = run.occasion.trigger not in ("import", "calibrate")
    earlier = {
        role: run_items(attempt.store, id_)
        for role, id_ in references(attempt.store, suite.name).items()
        if compared
    }
    for item_id, item in new.items.items():
        before = earlier["baseline"].items.get(item_id) if earlier else None
        item["cause"] = diagnose(
            item, of_answer, before if before and before["content_hash"] == item["content_hash"] else None
        )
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
        "causes": shares(list(new.items.values())),
        "comparisons": comparisons,
    }
    written = [
        drafts["documents"],
        attempt.write("diagnoses", new.items.values()),
        attempt.write("comparisons", rows),
    ]
    return Compared(verdict(findings), _kb_changed(run), details, written)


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
