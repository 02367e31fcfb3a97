"""After stage 5: rescore the runs to compare with, if their metrics or their judge were other ones.

The calls are this run's own, so its budget, its dry run and its cost include them. The verdicts may
quote the old answers, so their text is kept in the rescoring, which is deleted with its original.
"""

import secrets
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial

from ragtide.errors import DamagedRun
from ragtide.history.damage import rereading
from ragtide.history.digest import TABLES, RunDigest, digest_of, stored_digest
from ragtide.history.originals import original_of
from ragtide.history.rescorings import covers, find_rescoring, is_complete
from ragtide.history.store import rows
from ragtide.language.translation import stored
from ragtide.metrics.stats.checks import ROLES
from ragtide.metrics.stats.estimates import ALL
from ragtide.records import Row
from ragtide.run.context import Run
from ragtide.run.earlier import Earlier
from ragtide.run.scoring import verdict_keys
from ragtide.run.usage import as_reused
from ragtide.tasks.judge import Judged, judge
from ragtide.tasks.publish import run_row
from ragtide.tasks.rescore import conclude_rescoring, restore, without_system

Signatures = Mapping[str, Collection[str]]


def bridge(run: Run, judged: Judged, earlier: Earlier) -> tuple[Judged, Earlier]:
    """Return this run's scores with the bridge's calls counted, and the earlier runs as rescored."""
    if not run.suite.gate or run.suite.gate.metrics == []:
        return judged, earlier
    store, wanted, runs = run.attempt.store, _signatures(run, judged), dict(earlier.runs)
    unlike = {role: old for role, old in runs.items() if not covers(_signatures_of(old), wanted)}
    rescored, kept = set(), set[str]()
    for role, old in unlike.items():
        try:
            original = original_of(store, old.run_id)
            if not (run_id := rereading(partial(find_rescoring, store, original["run_id"], wanted))):
                run_id, again = _rescore(without_system(run, original), original)
                judged = judged.plus(again)
            if run_id:
                runs[role] = rereading(partial(stored_digest, store, run_id))
                kept |= rereading(partial(_journalled_keys, run, run_id))
                rescored.add(role)
                run.attempt.note(
                    stored(
                        "Run {run}, {against}, had other metrics or another judge, so this run is compared "
                        "with its answers as rescored in run {rescoring}.",
                        run=old.run_id,
                        against=ROLES[role],
                        rescoring=run_id,
                    )
                )
        except DamagedRun as damage:
            store.tables.report(str(damage))
    if kept:
        judged = judged._replace(handed_over=frozenset(kept - verdict_keys(run, judged.shards)))
    return judged, replace(earlier, runs=runs, not_rescored=frozenset(unlike.keys() - rescored))


def _journalled_keys(run: Run, rescoring: str) -> set[str]:
    """Return the keys of the verdicts that both the rescoring and this run's journal hold."""
    with run.attempt.store.connect(["calls"], runs=[rescoring]) as connection:
        keys = {row["key"] for row in rows(connection, "select key from calls")}
    return keys & {call.key for call in run.session.journal}


def _rescore(run: Run, original: Row) -> tuple[str | None, Judged]:
    """Rescore a run, and return the new run's id, or None if there is none to compare with."""
    original_id, run_id = original["run_id"], secrets.token_hex(6)
    sampled = restore(run, original, run_id)
    judged = judge(run, sampled.shards)
    if run.session.only_counts:
        run.attempt.note(
            stored(
                "Run {run} had other metrics or another judge. The estimate includes rescoring it.",
                run=original_id,
            )
        )
        return None, judged
    compared = conclude_rescoring(run, original, sampled, judged)
    with compared.tables.connect(*TABLES) as connection:
        rescored = digest_of(run_id, connection)
    if not is_complete(rescored):
        run.attempt.note(
            stored("Run {run} could not be rescored, because too many of its scores failed.", run=original_id)
        )
        return None, judged
    paid_by = stored(
        "Run {run} rescored these answers, and its cost includes that.", run=run.attempt.state.run_id
    )
    row = run_row(run, sampled, Judged(judged.shards), compared) | {"cost": 0.0, "notices": [paid_by]}
    keys = verdict_keys(run, sampled.shards)
    calls = (as_reused(call) for call in run.session.journal if call.stage == "judge" and call.key in keys)
    run.attempt.store.commit(row, secrets.token_hex(4), compared.tables.with_table("calls", calls).files())
    return run_id, judged


def _signatures(run: Run, judged: Judged) -> Signatures:
    """Return this run's signatures. A dry run cannot know whether the judge will refuse a temperature."""
    if run.session.only_counts:
        return {m.name: {str(m.signature), str(m.signature.without_temperature)} for m in run.metrics}
    return {
        row["metric"]: {row["signature"]} for row in judged.shards[0].read("scores", "metric", "signature")
    }


def _signatures_of(run: RunDigest) -> dict[str, str]:
    return {row["metric"]: row["signature"] for row in run.estimates if row["slice"] == ALL}
