"""Stage 7: commit the run's tables to the store."""

import json
import secrets
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ragtide.history.attempt import read
from ragtide.metrics.estimates import ALL
from ragtide.metrics.verdict import verdict
from ragtide.report.summary import summarize
from ragtide.tasks.cases import Retrieved
from ragtide.tasks.judge import Judged
from ragtide.tasks.run import Run, stage


@stage
def publish(
    run: Run, items: Path, retrieved: Retrieved, answers: Path, judged: Judged, estimates: Path, stages: Path
) -> dict[str, Any]:
    """Returns the summary, as read back from the store."""
    attempt, state = run.attempt, run.attempt.state
    own = (call for call in attempt.journal if call.stage == "judge" and call.run_id == state.run_id)
    calls = attempt.write("calls", (vars(call) | {"status": call.status} for call in own))
    weights = [(item["conversation_id"], item["weight"]) for item in read(items)]
    row = {
        "run_id": state.run_id,
        "suite": state.suite,
        "started_at": state.started_at,
        "finished_at": datetime.now(UTC),
        "trigger": "manual",
        "kb_version": run.kb_version,
        "verdict": verdict(estimate for estimate in read(estimates) if estimate["slice"] == ALL),
        "population": round(sum(dict(weights).values())),
        "conversations": len(dict(weights)),
        "items": len(weights),
        "calls_made": judged.calls_made,
        "calls_reused": judged.calls_reused,
        "settings": json.dumps(run.suite.model_dump(mode="json") | {"limit": run.limit}, ensure_ascii=False),
        "dataset_hash": run.dataset_hash,
        "notices": state.notices,
        "ragtide_version": version("ragtide"),
    }
    attempt.store.commit(
        row, secrets.token_hex(4), [items, *retrieved, answers, judged.scores, estimates, stages, calls]
    )
    return summarize(attempt.store, state.run_id)
