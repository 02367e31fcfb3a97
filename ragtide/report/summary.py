"""What `run --json` and `show --json` print."""

import json
from typing import Any

from ragtide.history.store import Store, rows
from ragtide.history.views import connect
from ragtide.language.translation import speaking
from ragtide.metrics.stats.estimates import ANSWERABLE
from ragtide.report.explanation import deciding, explain
from ragtide.report.types import Summary
from ragtide.suite.literals import hidden

_ESTIMATE = "mean, low, high, pass_rate, scored, failed, not_applicable, pending"
_OVERALL = "labels, higher_is_better, signature"
_FAILURES = """
select metric, reason, count(*) as count from scores where status = 'failed'
group by metric, reason
qualify row_number() over (partition by metric order by count desc, reason) = 1
"""
_ANSWERS = """
select count(*) filter (status = 'failed') as failed,
    count(*) filter (finish_reason in ('blocked', 'masked')) as interventions,
    count(*) filter (status = 'blocked') as blocked,
    coalesce(sum(weight) filter (finish_reason in ('blocked', 'masked')), 0)
        / sum(weight) filter (status != 'failed') as share
from answers join items using (item_id)
"""
_STATES = "select state, count(*) from states group by state order by state"
_LISTED = """
select item_id as id, states.state, question, reference, moves, edits from states join items using (item_id)
where states.state in ('moved', 'changed', 'gone')
qualify row_number() over (partition by states.state order by item_id) <= 200 order by states.state, item_id
"""
_WORST = """
select item_id, metric, value, question, answers.text as answer, reason
from scores join items using (item_id) left join answers using (item_id)
join (select metric, higher_is_better from estimates where slice = 'all') using (metric)
where not passed
qualify row_number() over (partition by metric order by if(higher_is_better, value, -value), item_id) <= $1
order by metric, if(higher_is_better, value, -value), item_id
"""


def summarize(store: Store, run_id: str) -> Summary:
    with connect(
        store, ["estimates", "stages", "scores", "answers", "items", "comparisons", "states"], runs=[run_id]
    ) as connection:
        (run,) = rows(connection, "from runs")
        overall = rows(
            connection, f"select metric, {_ESTIMATE}, {_OVERALL} from estimates where slice = 'all'"
        )
        slices = rows(connection, f"select slice, metric, {_ESTIMATE} from estimates where slice != 'all'")
        stages = rows(connection, "select * exclude (run_id) from stages")
        compared = rows(connection, "select * exclude (run_id, baseline) from comparisons")
        failures = rows(connection, _FAILURES)
        (answers,) = rows(connection, _ANSWERS)
        states = dict(connection.sql(_STATES).fetchall())
        questions = {"states": states, "listed": rows(connection, _LISTED)} if states else None
    # Version 0.1 stored literal values, which must not reach a new report.
    settings, details = hidden(json.loads(run["settings"])), json.loads(run["details"])
    for comparison in details["comparisons"]:
        comparison["rows"] = [row for row in compared if row["role"] == comparison["role"]]
    _fill_in_newer_keys(details)
    metrics = {row.pop("metric"): row | {"labels": dict(row["labels"])} for row in overall}
    for row in slices:
        if row["slice"] == ANSWERABLE:
            metrics[row["metric"]][ANSWERABLE] = row
    summary = Summary(
        run_id=run_id,
        suite=run["suite"],
        verdict=run["verdict"],
        explanation=[],
        population=run["population"],
        conversations=run["conversations"],
        items=run["items"],
        trigger=run["trigger"],
        trial=run["trial"],
        kb_version=run["kb_version"],
        note=run["note"],
        started_at=run["started_at"].isoformat(),
        finished_at=run["finished_at"].isoformat(),
        answers_since=(run["answers_since"] or run["started_at"]).isoformat(),
        carried=run["carried"] or 0,
        carrying=details.get("carrying"),
        rescore_of=run["rescore_of"],
        became_baseline=bool(run["became_baseline"]),
        continues=details["continues"],
        store=str(store.root),
        report=store.report(run_id),
        metrics=metrics,
        calls={"made": run["calls_made"], "reused": run["calls_reused"]},
        findings=details["findings"],
        causes=details["causes"],
        comparisons=details["comparisons"],
        newly_failing=[],
        questions=questions,
        kb_changed=run["kb_changed"],
        cost=run["cost"],
        system=details.get("system", {}),
        stages={row.pop("stage"): row for row in stages},
        failed_answers=answers.pop("failed"),
        guardrail=answers
        if answers["interventions"] or (settings["generator"] or {}).get("guardrail")
        else None,
        failures=failures,
        notices=run["notices"],
        skipped_files=details.get("skipped_files", []),
        settings=settings,
        slices=slices,
    )
    summary["newly_failing"] = [
        item for found in deciding(summary)[:1] for item in found["newly_failing"]["items"]
    ]
    # A summary is printed and sent on, so it is in English even where a page asked for it.
    with speaking("en"):
        summary["explanation"] = explain(summary)
    return summary


def _fill_in_newer_keys(details: dict[str, Any]) -> None:
    """Complete the details of a run that version 0.1 stored."""
    details.setdefault("continues", None)
    for comparison in details["comparisons"]:
        comparison.setdefault("paired", True)
        comparison.setdefault("newly_failing", {"count": 0, "items": []})
    for finding in details["findings"]:
        named = (found["old"] for found in details["comparisons"] if found["old"] in finding["text"])
        finding.setdefault("against", next(named, None))
        finding.setdefault("measure", {"drop": "value", "sidestepped": "not_applicable"}.get(finding["kind"]))


def weakest_slices(summary: Summary) -> list[dict[str, Any]]:
    """Return, for each metric, up to three slices that do worse than the whole."""
    weakest = []
    for name, metric in summary["metrics"].items():
        sign = 1 if metric["higher_is_better"] else -1
        own = [row for row in summary["slices"] if row["metric"] == name and row["low"] is not None]
        below = [row for row in own if sign * (metric["mean"] - row["mean"]) > 1e-9]
        # Sort by the best that each could be, or slices of two unlucky items would head the list.
        weakest += sorted(below, key=lambda row: max(sign * row["low"], sign * row["high"]))[:3]
    return weakest


def worst_items(store: Store, run_id: str, each: int) -> list[dict[str, Any]]:
    """Return, for each metric, the items that missed its threshold by most."""
    with connect(store, ["scores", "items", "answers", "estimates"], runs=[run_id]) as connection:
        return rows(connection, _WORST, each)
