"""A dry run's last stage: the calls, tokens and cost that its session has counted."""

from collections import defaultdict
from typing import Any

from ragtide.calls.journal import Call
from ragtide.calls.tokens import total
from ragtide.datasets.dataset import Dataset
from ragtide.history.attempt import attempts
from ragtide.run.context import Run
from ragtide.tasks.judge import Judged
from ragtide.tasks.sample import Sampled
from ragtide.tasks.stage import stage


@stage
def estimate_cost(
    run: Run, sampled: Sampled, judged: Judged, dataset: Dataset | None = None
) -> dict[str, Any]:
    planned: dict[str, list[Call]] = defaultdict(list)
    for call in (run.session.planned or {}).values():
        planned[call.stage].append(call)
    stages = {
        name: {
            "calls": len(calls),
            "input_tokens": sum(call.expected_tokens[0] for call in calls),
            "output_tokens": sum(call.expected_tokens[1] for call in calls),
            "cost": total(run.session.budget.estimate(call) for call in calls),
        }
        for name, calls in planned.items()
    }
    waiting = [
        f"Run {other.state.run_id} has a batch to collect. Its verdicts will be reused, but are counted here."
        for other in attempts(run.attempt.store)
        if other.batches and other.state.suite == run.suite.name
    ]
    carrying = run.attempt.state.carrying
    return {
        "dry_run": True,
        "suite": run.suite.name,
        "trial": run.request.trial,
        **sampled.scope,
        "columns": dataset and _columns(dataset),
        "calls": {"planned": len(planned["judge"]), "reused": judged.requested - len(planned["judge"])},
        "carried": carrying["items"] if carrying else 0,
        "carrying": carrying,
        "stages": stages,
        "cost": total(row["cost"] for row in stages.values()),
        "spent": run.session.budget.spent,
        "notices": [*run.attempt.state.notices, *filter(None, [run.attempt.passed_over]), *waiting],
        "settings": run.public_settings(),
    }


def _columns(dataset: Dataset) -> dict[str, Any]:
    reading = dataset.fields.reading
    fields = dict(reading.fields)
    return {
        "fields": [{"column": column, "field": field} for column, field in reading.fields],
        "tags": [name for name in reading.tags if name not in fields],
        "bedrock": "conversationTurns" in dataset.names,
        "remarks": dataset.remarks,
    }
