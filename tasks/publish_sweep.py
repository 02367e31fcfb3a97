"""A sweep's last stage: commit it to the store, as a run that has no estimates and no verdict."""

import json
from collections.abc import Iterator

from ragtide.errors import RagtideError
from ragtide.history.staged import StagedTables
from ragtide.history.store import report_name
from ragtide.language.translation import speaking
from ragtide.progress import notice
from ragtide.records import Row
from ragtide.report.page import language_of
from ragtide.report.sweep_page import sweep_page
from ragtide.report.sweep_summary import summarize_sweep
from ragtide.run.context import Run
from ragtide.sweep.entrants import Outcome
from ragtide.sweep.grid import PRESENT, Grid
from ragtide.sweep.leaderboard import choice, sweep_result
from ragtide.tasks.compare import Compared
from ragtide.tasks.judge import Judged
from ragtide.tasks.publish import commit
from ragtide.tasks.sample import Sampled
from ragtide.tasks.stage import stage


@stage
def publish_sweep(run: Run, grid: Grid, sampled: Sampled, judged: Judged, outcome: Outcome) -> Row:
    store, run_id = run.attempt.store, run.attempt.state.run_id
    questions = (row["question"] for shard in sampled.shards for row in shard.read("items", "question"))
    language = run.suite.language or language_of(questions)
    result = sweep_result(grid, outcome, run.metrics[0])
    result["language"] = language
    tables = (
        StagedTables(run.attempt.scratch / "tables", run_id)
        .with_table("sweep_settings", map(_stored, result["settings"]))
        .with_table("sweep_scores", _rows(outcome, "scores"))
        .with_table("sweep_answers", _rows(outcome, "usage"))
    )
    details = {"sweep": result, "comparisons": [], "findings": []}
    commit(run, sampled, judged, Compared(tables, "", False, None, details, {"verdict": None}))
    try:
        with speaking(language):
            page = sweep_page(summarize_sweep(store, run_id))
        (draft := run.attempt.scratch / "report.html").write_bytes(page.encode())
        store.tables.put(report_name(run_id), draft)
    except (OSError, RagtideError) as error:
        notice(f"The sweep is stored, but not its page, which `ragtide report {run_id}` makes again. {error}")
    best = outcome.winner or outcome.entrants[PRESENT]
    return summarize_sweep(store, run_id) | choice(best.setting.values)


def _stored(row: Row) -> Row:
    values = {
        key: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False)
        for key, v in row["values"].items()
    }
    return row | {"varied": values, "ruled_out": row["ruled_out"] and row["ruled_out"]["kind"]}


def _rows(outcome: Outcome, frame: str) -> Iterator[Row]:
    for one in outcome.entrants:
        for is_held_out, results in ((False, one.raced), (True, one.held_out)):
            for row in getattr(results, frame).iter_rows(named=True):
                yield row | {"setting": one.number, "held_out": is_held_out}
