"""Stage 7: commit the run's tables to the store."""

import json
import secrets
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ragtide.history.attempt import read
from ragtide.metrics.cost import total
from ragtide.metrics.estimates import ALL
from ragtide.metrics.verdict import verdict
from ragtide.report.summary import summarize
from ragtide.tasks.budget import call_cost
from ragtide.tasks.cases import Retrieved
from ragtide.tasks.judge import Judged
from ragtide.tasks.run import Run, stage
from ragtide.tasks.sample import scope


@stage
def publish(
    run: Run, items: Path, retrieved: Retrieved, answers: Path, judged: Judged, estimates: Path, stages: Path
) -> dict[str, Any]:
    """Returns the summary, as read back from the store."""
    attempt, state = run.attempt, run.attempt.state
    own = (call for call in attempt.journal if call.stage == "judge" and call.run_id == state.run_id)
    calls = attempt.write(
        "calls", (vars(call) | {"status": call.status, "cost": call_cost(run.suite, call)} for call in own)
    )
    settings = run.suite.model_dump(mode="json") | {
        "limit": run.limit,
        "library": run.from_library,
        "rubrics": {metric.name: metric.definition for metric in run.metrics if metric.definition},
    }
    row = {
        "run_id": state.run_id,
        "suite": state.suite,
        "started_at": state.started_at,
        "finished_at": run.finished_at or datetime.now(UTC),
        "trigger": run.trigger,
        "kb_version": run.kb_version,
        "verdict": verdict(estimate for estimate in read(estimates) if estimate["slice"] == ALL),
        **scope(items),
        "calls_made": judged.calls_made,
        "calls_reused": judged.calls_reused,
        "settings": json.dumps(settings, ensure_ascii=False),
        "suite_file": run.file and str(run.file),
        "cost": total(row["cost"] for row in read(stages)),
        "dataset_hash": run.dataset_hash,
        "note": run.suite.note,
        "notices": state.notices,
        "ragtide_version": version("ragtide"),
    }
    attempt.store.commit(
        row, secrets.token_hex(4), [items, *retrieved, answers, judged.scores, estimates, stages, calls]
    )
    return summarize(attempt.store, state.run_id)
