"""From a grid of settings to a winner that has been tested on questions that did not choose it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ragtide.records import Row
from ragtide.run.context import open_run
from ragtide.tasks.estimate_cost import estimate_cost
from ragtide.tasks.follow import follow
from ragtide.tasks.ingest import ingest
from ragtide.tasks.publish_sweep import publish_sweep
from ragtide.tasks.race import confirm, race
from ragtide.tasks.sample import sample
from ragtide.tasks.sweep_round import Rounds
from ragtide.tasks.sweep_setup import check_grid, check_inputs, hold_out, plan


def sweep(
    suite: str | Path,
    settings: Mapping[str, Any],
    store: str | None = None,
    *,
    limit: int | None = None,
    fresh: bool = False,
    resume: bool = False,
    dry: bool = False,
) -> Row:
    """Sweep the suite's [sweep], and return the result or a dry run's estimate."""
    request, grid = plan(suite, settings, store, limit=limit, fresh=fresh, resume=resume, dry=dry)
    with open_run(request) as run:
        dataset = ingest(run)
        check_inputs(run, grid, dataset)
        sampled = sample(run, dataset)
        order, held_out = hold_out(run, sampled.shards)
        shards = follow(run, sampled.shards)
        check_grid(run, grid, shards)
        rounds = Rounds(run, shards)
        entrants, standings = race(run, rounds, grid, order)
        outcome = confirm(run, rounds, entrants, standings, order, held_out)
        if dry:
            planned = {"evaluations": sum(one.evaluations for one in entrants), "skipped": grid.skipped}
            return estimate_cost(run, sampled, rounds.judged) | planned | {"entrants": len(entrants)}
        return publish_sweep(run, grid, sampled, rounds.judged, outcome)
