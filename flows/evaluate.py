"""The main job as a Prefect flow. `--direct` calls what it calls, without loading Prefect."""

from pathlib import Path
from typing import Any

from ragtide.flows.pipeline import run_file
from ragtide.serving.server import FlowWithServer


@FlowWithServer
def evaluate(
    suite: str | Path,
    settings: dict[str, Any] | None = None,
    store: str | Path | None = None,
    limit: int | None = None,
    fresh: bool = False,
    trial: bool = False,
    baseline: str | None = None,
    resume: bool = False,
) -> dict[str, Any]:
    """Evaluate a suite file or a dataset, and return the summary that `ragtide run --json` prints.

    `settings` overrides the suite, as in `{"judge.model": "local"}`. `limit` draws at most that many
    conversations, and `fresh` reuses no verdict of an earlier run. A `trial` notifies nobody, and no run is
    compared with it. `baseline` names the one run to compare with. `resume` continues a stopped run even
    where the system may have changed.
    """
    return run_file(suite, settings, store, limit, fresh, trial, baseline, resume)
