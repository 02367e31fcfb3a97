"""All that a sweep checks and says before its first paid call."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from ragtide.datasets.index import DatasetIndex
from ragtide.errors import BadInput
from ragtide.files import as_typed
from ragtide.language.translation import stored
from ragtide.metrics.stats.sweep import split
from ragtide.progress import notice
from ragtide.report.sweep_text import values_text
from ragtide.run.context import Run
from ragtide.run.inputs import Inputs
from ragtide.run.request import RunRequest, Trigger
from ragtide.run.shards import Shards
from ragtide.suite.loading import load_suite
from ragtide.suite.suite import Suite
from ragtide.suite.validation import cautions, prepare_models
from ragtide.sweep.grid import PRESENT, Grid, build_grid
from ragtide.tasks.retrieve import check_documents

_FEWEST, _ENOUGH_HELD_OUT = 4, 50


def plan(
    suite: str | Path, settings: Mapping[str, Any], store: str | None, **options: Any
) -> tuple[RunRequest, Grid]:
    def load(values: Mapping[str, Any]) -> Suite:
        return load_suite(as_typed(str(suite)), {**settings, **values}, store)

    grid = build_grid(load({}), load)
    return RunRequest(grid.settings[PRESENT].suite, None, Trigger("sweep"), trial=True, **options), grid


def hold_out(run: Run, shards: Shards) -> tuple[list[str], list[str]]:
    """Return the conversations to race on and the held-out ones, and say first if they are too few."""
    rows = [row for shard in shards for row in shard.read("items", "conversation_id", "stratum")]
    conversations = pl.DataFrame(rows).unique("conversation_id")
    if conversations.height < _FEWEST:
        raise BadInput(f"A sweep needs at least {_FEWEST} conversations, and does well with some hundreds.")
    order, held_out = split(conversations, run.suite.sample.seed)
    if len(held_out) < _ENOUGH_HELD_OUT:
        # This is 2.8 standard errors where a quarter of the verdicts differ between two settings.
        blind = min(1, 1.4 / math.sqrt(len(held_out)))
        text = stored(
            "There are too few questions: only {count} conversations can be held out, so a gain "
            "under about {gain:.2f} will not be told from chance.",
            count=len(held_out),
            gain=blind,
        )
        notice(text)
        state = run.attempt.state
        state.notices = list(dict.fromkeys([text, *state.notices]))
    return order, held_out


def check_inputs(run: Run, grid: Grid, dataset: DatasetIndex) -> None:
    """Skip the settings that the dataset cannot serve."""
    grid.keep_valid(lambda suite: Inputs(suite, run.metrics).check(dataset))
    if "written_by" in dataset.tags and any(key.startswith("generator") for key in grid.vary):
        grid.notices.append(
            stored("Model-written questions rank generators less reliably than retriever settings.")
        )


def check_grid(run: Run, grid: Grid, shards: Shards) -> None:
    """Skip the settings whose folder cannot serve the sample, and name all that are skipped."""

    def check(suite: Suite) -> None:
        if folder := run.with_suite(suite).folder:
            check_documents(run, folder.read(), shards)

    grid.keep_valid(check)
    grid.notices += [text for setting in grid.settings for text in cautions(setting.suite, run.metrics)]
    for row in grid.skipped:
        notice(f"Skipped {values_text(row['values'])}: {row['why']}")
    for text in grid.notices:
        run.attempt.note(text)
    for setting in grid.settings if not run.session.only_counts else ():
        prepare_models(setting.suite, run.metrics)
