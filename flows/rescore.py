"""From a stored run to a new one that holds its answers, scored by the suite as it is now."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ragtide.report.types import Summary
from ragtide.run.context import open_run
from ragtide.run.rescoring import rescoring_request
from ragtide.tasks.estimate_cost import estimate_cost
from ragtide.tasks.judge import judge
from ragtide.tasks.publish import publish
from ragtide.tasks.rescore import check_inputs, conclude_rescoring, restore, without_system


def rescore(
    run_name: str,
    settings: Mapping[str, Any],
    store: str | None = None,
    *,
    suite: Path | None = None,
    fresh: bool = False,
    dry: bool = False,
) -> Summary | dict[str, Any]:
    """Rescore a run, and return the new run's summary or a dry run's estimate."""
    request, original = rescoring_request(run_name, suite, settings, store, fresh=fresh, dry=dry)
    with open_run(request) as opened:
        run = without_system(opened, original)
        sampled = restore(run, original, run.attempt.state.run_id)
        check_inputs(run, original, sampled.shards)
        judged = judge(run, sampled.shards)
        if dry:
            return estimate_cost(run, sampled, judged)
        return publish(run, sampled, judged, conclude_rescoring(run, original, sampled, judged))
