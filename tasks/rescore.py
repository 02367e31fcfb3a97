"""Scoring a stored run's answers again, with the present metrics and judge."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import groupby
from operator import itemgetter

from ragtide.errors import BadInput
from ragtide.history.digest import TABLES, digest_of
from ragtide.history.staged import StagedTables
from ragtide.history.store import rows
from ragtide.language.reasoning import without_reasoning
from ragtide.metrics.base import HAS
from ragtide.metrics.diagnosis import shares
from ragtide.metrics.stats.gate import find, verdict
from ragtide.records import Row
from ragtide.run.context import Run
from ragtide.run.earlier import Earlier
from ragtide.run.scoring import items_of
from ragtide.run.shards import Shard, Shards, numbered
from ragtide.run.sources import with_gold_ids
from ragtide.suite.continuous import USAGE_LIMITS
from ragtide.suite.literals import hidden
from ragtide.suite.settings import Generator
from ragtide.tasks.aggregate import aggregate
from ragtide.tasks.compare import Compared, own_evidence, with_diagnoses
from ragtide.tasks.judge import Judged
from ragtide.tasks.sample import Sampled
from ragtide.tasks.stage import stage

_RESULTS = ("items", "states", "retrievals", "contexts", "answers")
_SIZES = """
select item_id, conversation_id, strlen(question) + coalesce(passages, 0) + coalesce(answer, 0) as size
from (select *, row_number() over () as place from items)
left join (select item_id, sum(strlen(text))::bigint as passages from contexts group by all) using (item_id)
left join (select item_id, strlen(text) as answer from answers) using (item_id)
order by place
"""
_BY_SHARD = """
select own.*, shard from (select *, row_number() over () as place from {}) own join places using (item_id)
order by shard, place
"""
_KEPT = (
    *("started_at", "answers_since", "trigger", "trial", "kb_version", "kb_state", "kb_changed"),
    *("dataset_hash", "suite_file", "note"),
)
"""A rescoring keeps these columns of its original's row in `runs`."""
_COMPARED = (
    *("drop", "sidestepped", "system_failed", "large_drop"),
    *("unchecked", "incomparable", "not_rescored", "dataset_changed"),
)
"""These kinds of finding come from a comparison, which a rescoring does not make again."""
_SCORING = ("metrics", "judge", "dimensions", "rubrics", "library", "gate", "prices", "budget")
"""A rescoring's stored settings are its original's, except for these."""


def without_system(run: Run, original: Row) -> Run:
    """Return the run, with only what scoring must know of the system: whether its citations were seen."""
    was = json.loads(original["settings"]).get("generator") or {}
    is_whole = was.get("api") == "retrieve_and_generate"
    generator = Generator(model=was["model"], api=was["api"]) if is_whole else None
    return replace(run, suite=run.suite.model_copy(update={"retriever": None, "generator": generator}))


@stage
def restore(run: Run, original: Row, run_id: str) -> Sampled:
    """Return the original's items, passages and answers, in shards that are stamped with the new run's id."""
    with run.attempt.store.connect([*_RESULTS, "documents"], runs=[original["run_id"]]) as connection:
        sources = [row["source"] for row in rows(connection, "from documents")]
        items = numbered(connection.sql(_SIZES).pl())
        connection.register("places", items)
        shards = {
            number: Shard(run.attempt.scratch / run_id / str(int(number)), run_id, size=size)
            for number, size in items["shard"].value_counts().sort("shard").iter_rows()
        }
        for table in _RESULTS:
            batches = connection.sql(_BY_SHARD.format(table)).to_arrow_reader(1000)
            found = _as_read_today(table, original, (row for batch in batches for row in batch.to_pylist()))
            for number, own in groupby(found, itemgetter("shard")):
                shards[number] = shards[number].with_table(table, own)
    scope = {name: original[name] for name in ("population", "conversations", "items")}
    return Sampled(with_gold_ids(run, list(shards.values()), sources), items["item_id"], scope)


def check_inputs(run: Run, original: Row, shards: Shards) -> None:
    """Refuse a metric that can score none of the original's items, before anything is paid for."""
    lacking = {metric.name: metric for metric in run.metrics}
    for item in (item for shard in shards for item in items_of(run, shard)):
        lacking = {name: metric for name, metric in lacking.items() if metric.inapplicable(item.case)}
        if not lacking:
            return
    name, metric = next(iter(lacking.items()))
    needs = " and ".join(metric.lacks(lambda need: HAS[need](item.case)))
    raise BadInput(
        f'Run {original["run_id"]} has no {needs}, which "{name}" needs. Choose metrics with --metric.'
    )


def _as_read_today(table: str, original: Row, found: Iterable[Row]) -> Iterator[Row]:
    """Yield the rows. Version 0.1 kept a model's reasoning in its answer, which would lower its scores."""
    is_generated = table == "answers" and json.loads(original["settings"]).get("generator")
    for row in found:
        yield row | {"text": without_reasoning(row["text"])} if is_generated and row["text"] else row


def conclude_rescoring(run: Run, original: Row, sampled: Sampled, judged: Judged) -> Compared:
    with run.attempt.store.connect(["documents"], runs=[original["run_id"]]) as connection:
        found = rows(connection, "from documents")
    documents, titles = ({row["source"]: row[key] for row in found} for key in ("hash", "title"))
    return check_limits(run, original, aggregate(run, sampled, judged.shards, documents, titles), judged)


@stage
def check_limits(run: Run, original: Row, tables: StagedTables, judged: Judged) -> Compared:
    """Hold the new scores to the gate's limits. What the original's comparisons found still stands."""
    tables, before = with_diagnoses(run, tables, judged.shards, Earlier()), json.loads(original["details"])
    with tables.connect(*TABLES) as connection:
        new = digest_of(tables.run_id, connection)
    found = find(own_evidence(run, new, judged.shards))
    findings = [finding for finding in found if finding["kind"] != "no_baseline" and not _is_usage(finding)]
    findings += [
        finding | {"text": f"As first scored: {finding['text']}", "against": None}
        for finding in before["findings"]
        if finding["kind"] in _COMPARED or _is_usage(finding)
    ]
    findings.sort(key=lambda finding: finding["verdict"] != "fail")
    details = {
        "findings": findings,
        "causes": shares(new.items.select("cause", "weight").iter_rows()),
        "comparisons": [],
        "system": before.get("system", {}),
        "skipped_files": before.get("skipped_files", []),
        "continues": None,
        "carrying": None,
    }
    present = run.stored_settings()
    settings = hidden(json.loads(original["settings"])) | {name: present[name] for name in _SCORING}
    columns = {name: original[name] for name in _KEPT} | {
        "run_id": tables.run_id,
        "carried": 0,
        "rescore_of": original["run_id"],
        "rescored_at": datetime.now(UTC),
        # This is just before the original's, so that no query for the latest run finds a rescoring.
        "finished_at": original["finished_at"] - timedelta(microseconds=1),
        "settings": json.dumps(settings, ensure_ascii=False),
    }
    return Compared(tables, verdict(findings), bool(original["kb_changed"]), None, details, columns)


def _is_usage(finding: Row) -> bool:
    """Return whether the finding is about the system's latency or cost, which only the original measured."""
    return finding["metric"] in USAGE_LIMITS
