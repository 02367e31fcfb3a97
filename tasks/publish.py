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
from ragtide.history.damage import rereading
from ragtide.history.spending import taking_over
from ragtide.history.store import report_name
from ragtide.progress import notice
from ragtide.records import digest
from ragtide.report.explanation import resumed_text
from ragtide.report.markdown import figures_markdown
from ragtide.report.page import report_page
from ragtide.report.summary import summarize
from ragtide.run.context import Run, in_flow, stage
from ragtide.tasks.aggregate import write_usage
from ragtide.tasks.compare import Compared
from ragtide.tasks.judge import Judged
from ragtide.tasks.sample import scope


@stage
def publish(run: Run, judged: Judged, compared: Compared) -> dict[str, Any]:
    """Commit the run, write its report, and return the summary as read back from the store."""
    store, state = run.attempt.store, run.attempt.state
    with taking_over(run.attempt) as stopped:
        write_usage(run, [call for calls in stopped.values() for call in calls])
        notices = [
            f"The cost includes what the stopped run {run_id} spent."
            for run_id, calls in stopped.items()
            if any(call.cost for call in calls)
        ]
        store.commit(_row(run, judged, compared, notices), secrets.token_hex(4), run.attempt.drafts.files())
    if compared.baseline and not run.occasion.trial:
        record_first(store, state.suite, compared.baseline)
    _write_report(run)
    summary = summarize(store, state.run_id)
    if in_flow():
        _write_artifact(summary)
    return summary


def _row(run: Run, judged: Judged, compared: Compared, notices: list[str]) -> dict[str, Any]:
    attempt, state, occasion = run.attempt, run.attempt.state, run.occasion
    drafts, seen = attempt.drafts, run.kb_state and run.kb_state.version
    settings = run.suite.public_settings() | {
        "limit": run.limit,
        "library": run.from_library,
        "rubrics": {metric.name: metric.definition for metric in run.metrics if metric.definition},
    }
    return {
        "run_id": state.run_id,
        "suite": state.suite,
        "started_at": state.started_at,
        "finished_at": occasion.ended_at or datetime.now(UTC),
        "trigger": occasion.trigger,
        "kb_version": occasion.kb_version or seen,
        "kb_state": seen,
        "kb_changed": compared.kb_changed,
        "trial": occasion.trial,
        "verdict": compared.verdict,
        "details": json.dumps(compared.details | {"continues": attempt.continues}, ensure_ascii=False),
        "became_baseline": compared.baseline == state.run_id,
        "answers_since": state.answers_since,
        **scope(run),
        "calls_made": judged.calls_made,
        "calls_reused": judged.calls_reused,
        "settings": json.dumps(settings, ensure_ascii=False),
        "suite_file": run.file and str(run.file),
        "cost": total(row["cost"] for row in drafts.read("stages")),
        "dataset_hash": run.dataset_hash,
        "note": run.suite.note,
        "notices": [*state.notices, *_how_it_began(run), *notices],
        "ragtide_version": version("ragtide"),
    }


def _write_artifact(summary: dict[str, Any]) -> None:
    """It holds only figures, because deleting a run does not reach Prefect's database."""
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


def _write_report(run: Run) -> None:
    store, run_id, draft = run.attempt.store, run.attempt.state.run_id, run.attempt.scratch / "report.html"
    try:
        while not store.report(run_id):
            present = set(store.tables.names("runs"))
            draft.write_bytes(rereading(lambda: report_page(store, run_id)).encode())
            store.tables.put(report_name(run_id), draft)
            # It may quote a run that was deleted meanwhile.
            if not present <= set(store.tables.names("runs")):
                store.tables.remove(report_name(run_id))
    except (OSError, RagtideError) as error:
        notice(f"The run is stored, but not its report, which `ragtide report` makes again. {error}")
