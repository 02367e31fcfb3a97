"""The earlier runs that a run is compared with, read before its first paid call."""

from dataclasses import dataclass, field
from functools import partial

import polars as pl

from ragtide.datasets.index import DatasetIndex
from ragtide.errors import DamagedRun
from ragtide.history.baselines import find_baselines
from ragtide.history.damage import rereading
from ragtide.history.digest import PAIR_KEY, RunDigest, stored_digest
from ragtide.history.staged import StagedTables
from ragtide.language.translation import stored
from ragtide.run.context import Run


@dataclass(frozen=True)
class Earlier:
    runs: dict[str, RunDigest] = field(default_factory=dict)
    """The runs are keyed by role: `baseline` and `last_pass`, or `chosen` alone."""
    baseline: str | None = None
    """This is the id of the suite's baseline, even if that run is lost."""
    changed_items: dict[str, int] = field(default_factory=dict)
    """This counts, by role, that run's items that were since edited or (except for a last pass) removed."""
    not_rescored: frozenset[str] = frozenset()
    """The runs in these roles have other signatures, and the bridge failed to rescore them."""


def read_earlier(run: Run, dataset: DatasetIndex) -> Earlier:
    store, baseline = run.attempt.store, None
    if run.request.baseline is not None:
        ids = {"chosen": store.find_run(run.request.baseline)}
    else:
        found = find_baselines(store, run.suite.name)
        baseline = found.baseline
        ids = {
            role: run_id
            for role, run_id in (("baseline", baseline), ("last_pass", found.last_pass))
            if run_id
        }
        for run_id in found.damaged:
            run.attempt.note(
                stored("Run {run} passed but is damaged, so this run is not compared with it.", run=run_id)
            )
    runs = {}
    for role, run_id in ids.items():
        try:
            runs[role] = rereading(partial(stored_digest, store, run_id))
        except DamagedRun as damage:
            if role == "chosen":
                raise
            store.tables.report(str(damage))
    origin = str(run.request.file or run.request.dataset_name)
    for old in runs.values():
        if old.origin != origin:
            run.attempt.note(
                stored(
                    "This run is from {origin}, but is compared with run {run} from {other}. If those are "
                    "two suites, give each its own `name`.",
                    origin=origin,
                    run=old.run_id,
                    other=old.origin,
                )
            )
    if not (run.suite.gate and run.suite.gate.paired):
        return Earlier(runs, baseline)
    changed = {role: _count_changed(run, dataset, old, role) for role, old in runs.items()}
    return Earlier(runs, baseline, changed)


def _count_changed(run: Run, dataset: DatasetIndex, old: RunDigest, role: str) -> int:
    """Count the earlier run's items that have changed.

    The whole dataset is searched, since an item that was merely not sampled this time has not changed.
    """
    wanted = dataset.index.filter(pl.col("item_id").is_in(old.items["item_id"].implode()))
    present = StagedTables(run.attempt.scratch / "present", "").with_table("items", dataset.rows(wanted))
    with present.connect("items") as connection:
        keys = connection.sql(f"select item_id, {PAIR_KEY} as pair_key from items").pl()
    unchanged: int = keys.join(old.items, on=["item_id", "pair_key"], how="semi").height
    # Taking back rows that were added after the baseline hides nothing that the baseline had.
    return len(keys if role == "last_pass" else old.items) - unchanged
