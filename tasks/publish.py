"""Stage 8: commit the run's tables to the store."""

import json
import secrets
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import httpx

from ragtide.calls.tokens import total
from ragtide.errors import RagtideError
from ragtide.history.baselines import record_first
from ragtide.history.compaction import keep_packed
from ragtide.history.damage import rereading
from ragtide.history.spending import taking_over
from ragtide.history.store import report_name
from ragtide.language.translation import stored
from ragtide.progress import notice
from ragtide.records import digest
from ragtide.report.explanation import resumed_text
from ragtide.report.markdown import figures_markdown
from ragtide.report.page import report_page
from ragtide.report.summary import summarize
from ragtide.report.types import Summary
from ragtide.run.context import Run
from ragtide.run.prefect_tasks import in_flow
from ragtide.run.usage import with_usage
from ragtide.tasks.compare import Compared
from ragtide.tasks.judge import Judged
from ragtide.tasks.sample import Sampled
from ragtide.tasks.stage import stage


@stage
def publish(run: Run, sampled: Sampled, judged: Judged, compared: Compared) -> Summary:
    """Commit the run, write its report, and return the summary as read back from the store."""
    store, state = run.attempt.store, run.attempt.state
    commit(run, sampled, judged, compared)
    if compared.baseline and not run.request.trial:
        record_first(store, state.suite, compared.baseline)
    keep_packed(store)
    summary = summarize(store, state.run_id)
    summary["report"] = _write_report(run, summary)
    if in_flow():
        _write_artifact(summary)
    return summary


def commit(run: Run, sampled: Sampled, judged: Judged, compared: Compared) -> None:
    """Commit the tables, with all that the run and the stopped runs before it have spent."""
    store = run.attempt.store
    with taking_over(run.attempt) as stopped:
        others = [call for calls in stopped.values() for call in calls]
        tables = with_usage(run, compared.tables, others, judged.handed_over)
        notices = [
            stored("The cost includes what the stopped run {run} spent.", run=run_id)
            for run_id, calls in stopped.items()
            if any(call.cost for call in calls)
        ]
        row = run_row(run, sampled, judged, compared)
        row["notices"] += notices
        row["cost"] = total(stage["cost"] for stage in tables.read("stages"))
        store.commit(row, secrets.token_hex(4), tables.files())


def run_row(run: Run, sampled: Sampled, judged: Judged, compared: Compared) -> dict[str, Any]:
    """Return the run's row in `runs`, without its cost."""
    attempt, state, request = run.attempt, run.attempt.state, run.request
    seen, trigger = run.kb_state and run.kb_state.version, request.trigger
    carried = state.carrying or {"items": 0}
    return {
        "run_id": state.run_id,
        "suite": state.suite,
        "started_at": state.started_at,
        # Runs are ordered by this, and one that waited for a batch must not displace a newer one.
        "finished_at": trigger.ended_at or state.measured_at or datetime.now(UTC),
        "trigger": trigger.name,
        "kb_version": trigger.kb_version or seen,
        "kb_state": seen,
        "kb_changed": compared.kb_changed,
        "trial": request.trial,
        "verdict": compared.verdict,
        "details": json.dumps(
            {"continues": attempt.continues, "skipped_files": state.skipped_files, "carrying": state.carrying}
            | compared.details,
            ensure_ascii=False,
        ),
        "became_baseline": compared.baseline == state.run_id,
        "answers_since": datetime.fromisoformat(carried["since"])
        if carried["items"]
        else state.answers_since,
        "carried": carried["items"],
        "calls_made": judged.calls_made,
        "calls_reused": judged.calls_reused,
        "settings": json.dumps(run.stored_settings(), ensure_ascii=False),
        "suite_file": request.file and str(request.file),
        "dataset_hash": run.dataset_hash,
        "note": run.suite.note,
        "notices": [*state.notices, *_how_it_began(run)],
        "ragtide_version": version("ragtide"),
        **sampled.scope,
        **compared.columns,
    }


def _write_artifact(summary: Summary) -> None:
    """Write the Prefect artifact. It holds only figures, as deleting a run does not reach Prefect."""
    from prefect.artifacts import create_markdown_artifact

    # The run is committed, and a Prefect server that is down must not make it look otherwise.
    with suppress(httpx.HTTPError):
        create_markdown_artifact(
            figures_markdown(summary),
            f"ragtide-{digest(summary['suite'])[:8]}",
            "{suite}: {verdict}".format(**summary),
        )


def _how_it_began(run: Run) -> list[str]:
    attempt = run.attempt
    if not attempt.continues:
        return [attempt.passed_over] if attempt.passed_over else []
    return [
        resumed_text(attempt.state.run_id, attempt.continues, attempt.state.answers_since, datetime.now(UTC))
    ]


def _write_report(run: Run, summary: Summary) -> str | None:
    """Write the run's report, and return its location, or None if it could not be stored."""
    store, run_id, draft = run.attempt.store, run.attempt.state.run_id, run.attempt.scratch / "report.html"
    try:
        while not store.report(run_id):
            present = set(store.tables.names("runs"))
            draft.write_bytes(rereading(lambda: report_page(store, summary)).encode())
            store.tables.put(report_name(run_id), draft)
            # The report may quote a run that was deleted meanwhile.
            if not present <= set(store.tables.names("runs")):
                store.tables.remove(report_name(run_id))
    except (OSError, RagtideError) as error:
        notice(f"The run is stored, but not its report, which `ragtide report` makes again. {error}")
    return store.report(run_id)
