"""What a suite's earlier runs knew of its documents, and of where each question's answer stood in them."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import duckdb
import pyarrow as pa

from ragtide.errors import DamagedRun
from ragtide.history.baselines import UNKNOWN, find_baselines
from ragtide.history.damage import rereading
from ragtide.history.store import Store, rows
from ragtide.language.quotes import as_quote, normal, stands_in
from ragtide.questions.states import Anchor, Memory, Question

_LAST_RUN = """
select run_id from runs where suite = $1 and rescore_of is null and trigger != 'sweep'
order by not trial desc, finished_at desc limit 1
"""
_ANCHORS = "select item_id, anchors from states semi join wanted using (item_id)"
_GOLD_PASSAGES = """
select item_id, coalesce(gold_id, source) as gold_id, source, text from contexts
join items using (item_id) semi join wanted using (item_id)
where state is null and list_contains(gold_ids, coalesce(gold_id, source)) order by item_id, rank
"""


def recall(store: Store, suite: str, questions: Sequence[Question]) -> Memory:
    """Read the baseline and then the last run, whose word is the later one."""
    with store.connect(["runs"], damaged_too=True) as connection:
        last = [row["run_id"] for row in rows(connection, _LAST_RUN, suite)]
    baseline = find_baselines(store, suite).baseline if last else None
    anchors: dict[str, dict[tuple[str, str | None], Anchor]] = defaultdict(dict)
    hashes, former = dict[str, str](), dict[str, str]()
    for run_id in dict.fromkeys(filter(None, [baseline if baseline != UNKNOWN else None, *last])):
        with suppress(DamagedRun):
            found, hashes = rereading(partial(_read, store, run_id, questions))
            former |= hashes
            for item_id, anchor in found:
                anchors[item_id][anchor.quote, None if anchor.quote else anchor.gold_id] = anchor
    return Memory({item_id: list(own.values()) for item_id, own in anchors.items()}, hashes, former)


def _read(
    store: Store, run_id: str, questions: Sequence[Question]
) -> tuple[list[tuple[str, Anchor]], dict[str, str]]:
    with store.connect(["states", "documents", "contexts", "items"], runs=[run_id]) as connection:
        connection.register("wanted", pa.table({"item_id": pa.array((q.id for q in questions), pa.string())}))
        found = [
            (row["item_id"], Anchor(**one)) for row in rows(connection, _ANCHORS) for one in row["anchors"]
        ]
        hashes = dict(connection.sql("select source, hash from documents").fetchall())
        return [*_from_passages(connection, questions), *found], hashes


def _from_passages(
    connection: duckdb.DuckDBPyConnection, questions: Sequence[Question]
) -> list[tuple[str, Anchor]]:
    """Return anchors from the retrieved passages of a run that did not check its questions, the best last."""
    by_id, found = {question.id: question for question in questions}, []
    for row in reversed(rows(connection, _GOLD_PASSAGES)):
        question, text = by_id[row["item_id"]], normal(row["text"])
        for quote in map(as_quote, question.evidence or question.references):
            if stands_in(quote, text):
                found.append((question.id, Anchor(quote, row["gold_id"], row["source"], row["text"])))
    return found
