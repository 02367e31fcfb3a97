"""Finishing a run that was stopped while it waited for a batch.

By then the dataset, the documents or the system may have changed. So the run keeps all that it measured
before it submits, and is finished from that, without a call to the system.
"""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import BaseModel

from ragtide.calls.retries import run_async
from ragtide.errors import DamagedRun, Stopped
from ragtide.files import replace_file
from ragtide.history.attempt import Attempt, waiting_runs
from ragtide.history.damage import rereading
from ragtide.history.digest import stored_digest
from ragtide.history.store import Store
from ragtide.progress import notice
from ragtide.records import KbState, digest
from ragtide.report.types import Summary
from ragtide.run.attempts import reopen
from ragtide.run.batches import have_ended
from ragtide.run.context import Run, open_run, open_session
from ragtide.run.earlier import Earlier
from ragtide.run.request import RunRequest, Trigger
from ragtide.run.shards import Shard, Shards
from ragtide.serving.notifications import notify_of_verdict
from ragtide.suite.continuous import Gate
from ragtide.suite.settings import Sample
from ragtide.suite.validation import judge_sections, uses_batches
from ragtide.tasks.judge import Judged, judge
from ragtide.tasks.sample import Sampled

Conclude = Callable[[Run, Sampled, dict[str, str], Judged, Earlier], Summary]


class Measured(BaseModel):
    """All that a run knew when its judging began, besides its shards' files."""

    run_id: str
    scoring: str
    """This hashes what must still hold for the present suite to score the run as it would have been."""
    settings: dict[str, Any]
    gate: dict[str, Any] | None
    sample: Sample
    note: str | None
    file: Path | None
    trigger: str
    kb_version: str | None
    trial: bool
    chosen_baseline: str | None
    dataset_hash: str
    kb_state: KbState | None
    shards: list[tuple[int, frozenset[str]]]
    item_ids: list[str]
    scope: dict[str, int]
    documents: dict[str, str]
    earlier_runs: dict[str, str]
    baseline: str | None
    changed_items: dict[str, int]


@dataclass(frozen=True)
class _LateRun(Run):
    settings: dict[str, Any]

    def public_settings(self) -> dict[str, Any]:
        return self.settings


def keep_measured(
    run: Run, sampled: Sampled, documents: dict[str, str], shards: Shards, earlier: Earlier
) -> None:
    """Keep what a later command needs to finish this run, if it is to wait for a batch."""
    if run.session.only_counts or not uses_batches(run.metrics):
        return
    folder, suite, request = run.attempt.measured, run.suite, run.request
    shutil.rmtree(folder, ignore_errors=True)
    for number, shard in enumerate(shards):
        (folder / str(number)).mkdir(parents=True)
        for file in shard.files():
            shutil.copy(file, folder / str(number))
    measured = Measured(
        run_id=run.attempt.state.run_id,
        scoring=_scoring(run),
        settings=run.public_settings(),
        gate=suite.gate.model_dump(mode="json", exclude_unset=True) if suite.gate else None,
        sample=suite.sample,
        note=suite.note,
        file=request.file,
        trigger=request.trigger.name,
        kb_version=request.trigger.kb_version,
        trial=request.trial,
        chosen_baseline=request.baseline,
        dataset_hash=run.dataset_hash,
        kb_state=run.kb_state,
        shards=[(shard.size, shard.names) for shard in shards],
        item_ids=sampled.item_ids.to_list(),
        scope=sampled.scope,
        documents=documents,
        earlier_runs={role: old.run_id for role, old in earlier.runs.items()},
        baseline=earlier.baseline,
        changed_items=earlier.changed_items,
    )
    # Written last: it is the proof that the shards are whole.
    replace_file(folder / "run.json", measured.model_dump_json().encode())


def finish_waiting_runs(request: RunRequest, conclude: Conclude, may_continue: bool = True) -> None:
    """Finish each waiting run as a run of its own, except one that the request `may_continue`.

    A request that uses no batch itself does not wait for one.
    """
    if not (waiting := waiting_runs(Store(request.suite.store), request.suite.name)):
        return
    # A dry run checks the suite, and shows which run the request would continue.
    with open_run(replace(request, dry=True)) as present:
        waits = uses_batches(present.metrics)
    for attempt in waiting:
        if may_continue and attempt.state.seed == present.attempt.state.seed:
            continue
        try:
            if waits or run_async(have_ended(attempt, judge_sections(present.metrics))):
                _finish(present, attempt, conclude)
        except Stopped as error:
            # Going on without its results would submit the same requests again.
            if waits and attempt.batches:
                raise
            notice(f"Run {attempt.state.run_id} stays stopped. {error}")
            if not attempt.batches:
                shutil.rmtree(attempt.measured, ignore_errors=True)


def _finish(present: Run, attempt: Attempt, conclude: Conclude) -> None:
    if not (measured := _read(attempt)) or measured.scoring != _scoring(present):
        # The judge stage collects its batch all the same, and a command that scores as it did finishes it.
        return
    with reopen(attempt) as is_open:
        if not is_open:
            return
        notice(f"Finishing run {measured.run_id} first, which was waiting for a batch.")
        run, shards = _late_run(present, attempt, measured), []
        for number, (size, names) in enumerate(measured.shards):
            folder = shutil.copytree(attempt.measured / str(number), attempt.scratch / str(number))
            shards.append(Shard(folder, measured.run_id, names, size))
        sampled = Sampled(shards, pl.Series("item_id", measured.item_ids), measured.scope)
        summary = conclude(run, sampled, measured.documents, judge(run, shards), _earlier(attempt, measured))
    began = f"{attempt.state.started_at:%Y-%m-%d %H:%M} UTC"
    notice(f"Run {measured.run_id} of {began} is finished: {summary['verdict']}.")
    notify_of_verdict(run.suite, summary)


def _read(attempt: Attempt) -> Measured | None:
    try:
        measured = Measured.model_validate_json((attempt.measured / "run.json").read_bytes())
    except (OSError, ValueError):
        return None
    return measured if measured.run_id == attempt.state.run_id else None


def _scoring(run: Run) -> str:
    suite = run.suite
    system = [bool(suite.retriever), bool(suite.generator), suite.generator_retrieves]
    metrics = sorted(str(metric.signature) for metric in run.metrics)
    return digest(metrics, system, suite.retrieves_and_generates)


def _late_run(present: Run, attempt: Attempt, measured: Measured) -> Run:
    gate = None if measured.gate is None else Gate.model_validate(measured.gate)
    as_then = {"gate": gate, "sample": measured.sample, "note": measured.note, "dask": None}
    suite = present.suite.model_copy(update=as_then)
    request = RunRequest(
        present.request.suite,
        measured.file,
        Trigger(measured.trigger, kb_version=measured.kb_version),
        trial=measured.trial,
        baseline=measured.chosen_baseline,
    )
    return _LateRun(
        suite=suite,
        metrics=present.metrics,
        attempt=attempt,
        session=open_session(suite, attempt),
        request=request,
        dataset_hash=measured.dataset_hash,
        kb_state=measured.kb_state,
        folder=None,
        settings=measured.settings,
    )


def _earlier(attempt: Attempt, measured: Measured) -> Earlier:
    runs = {}
    for role, run_id in measured.earlier_runs.items():
        try:
            runs[role] = rereading(partial(stored_digest, attempt.store, run_id))
        except DamagedRun as damage:
            attempt.note(str(damage))
    changed = {role: count for role, count in measured.changed_items.items() if role in runs}
    return Earlier(runs, measured.baseline, changed)
