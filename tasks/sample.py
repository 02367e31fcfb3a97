"""Stage 2: the conversations to evaluate, each with its stratum and weight, in shards."""

import shutil
from typing import NamedTuple

import polars as pl

from ragtide.datasets.index import DatasetIndex
from ragtide.errors import BadInput, nearest
from ragtide.language.translation import stored
from ragtide.metrics.stats.sampling import draw_with_required
from ragtide.records import Row, digest
from ragtide.run.context import Run
from ragtide.run.shards import Shard, Shards, numbered
from ragtide.tasks.stage import stage

_NONE = "(none)"
_FOR_A_CLUSTER = 32
"""On a cluster, even a small run is cut into this many shards, so that every worker gets some."""


class Sampled(NamedTuple):
    shards: Shards
    """Each shard has its items, and those of the dataset's own contexts and answers that the run uses."""
    item_ids: pl.Series
    """The ids are in the dataset's order."""
    scope: dict[str, int]
    """This counts the dataset's conversations (`population`), the drawn `conversations` and their `items`."""


@stage
def sample(run: Run, dataset: DatasetIndex) -> Sampled:
    settings = run.suite.sample
    later = (
        dataset.index.filter(pl.col("turn") > 1)
        .group_by("conversation_id")
        .agg(turns=pl.col("turn").max(), required=pl.col("must_pass").any())
    )
    firsts = (
        dataset.index.filter(turn=1)
        .join(later, on="conversation_id", how="left", maintain_order="left")
        .with_columns(pl.col("turns").fill_null(1), pl.col("must_pass") | pl.col("required").fill_null(False))
    )
    by = settings.by
    if by is None:
        by = ["category"] if firsts["category"].is_not_null().any() else ["turns", "question_length"]
    values = [_values(run, firsts, dataset.tags, name).cast(pl.String).fill_null(_NONE) for name in by]
    strata = firsts.select(
        "conversation_id", "must_pass", stratum=pl.concat_str(values or pl.lit(_NONE), separator=" / ")
    )
    size = firsts.height if settings.size == "all" else settings.size
    chosen = draw_with_required(
        strata.with_columns(slice="stratum"), min(size, run.request.limit or size), settings.seed
    )
    if missed := strata["stratum"].n_unique() - chosen["slice"].n_unique():
        run.attempt.note(
            stored(
                "Too many strata to draw from each: small ones were pooled, and {count:,} got no item.",
                count=missed,
            )
        )
    drawn = dataset.index.join(chosen, on="conversation_id", maintain_order="left")
    parts = numbered(drawn, _FOR_A_CLUSTER if run.suite.dask else 1).group_by("shard", maintain_order=True)
    shards = [_shard(run, number, list(dataset.rows(part))) for number, (_, part) in enumerate(parts)]
    shutil.rmtree(dataset.dataset.scratch, ignore_errors=True)
    scope = {
        "population": round(chosen["weight"].sum()),
        "conversations": chosen.height,
        "items": drawn.height,
    }
    return Sampled(shards, drawn["item_id"], scope)


def _item(row: Row) -> Row:
    gold = zip(row["gold_ids"], row["gold_grades"], strict=True) if row["gold_grades"] else row["gold_ids"]
    return row | {"content_hash": digest(row["question"], sorted(row["reference"]), sorted(gold))[:16]}


def _shard(run: Run, number: int, rows: list[Row]) -> Shard:
    shard = Shard(run.attempt.scratch / str(number), run.attempt.state.run_id, size=len(rows))
    shard = shard.with_table("items", map(_item, rows))
    if not run.suite.retriever:
        shard = shard.with_retrievals(
            [row | {"status": "ok", "latency": None} for row in rows if row["contexts"] is not None]
        )
    if not run.suite.generator:
        given = (row | {"text": row["answer"], "status": "ok"} for row in rows if row["answer"] is not None)
        return shard.with_table("answers", given)
    if any(row["answer"] for row in rows):
        run.attempt.note(
            stored("The dataset's own answers were not scored, because the suite has a [generator].")
        )
    return shard


def _values(run: Run, firsts: pl.DataFrame, tags: set[str], name: str) -> pl.Expr:
    """Return what to stratify by: a column of each first turn, or `turns` or `question_length`."""
    fields = {column.casefold(): field for field, column in run.suite.columns.items()}
    field = fields.get(name.casefold(), name.casefold())
    if field in ("category", "answerable", "must_pass") and firsts[field].is_not_null().any():
        return pl.col(field)
    if name == "turns":
        return pl.col("turns").clip(upper_bound=3).replace_strict({1: "1 turn", 2: "2 turns", 3: "3+ turns"})
    if name == "question_length":
        # The bounds are fixed, because quantiles would move as the file grows and reshuffle the sample.
        words = pl.col("words")
        return (
            pl.when(words <= 8)
            .then(pl.lit("short"))
            .when(words <= 20)
            .then(pl.lit("medium"))
            .otherwise(pl.lit("long"))
        )
    if name.casefold() not in tags:
        advice = nearest(name, {*tags, "answerable", "turns", "question_length"})
        raise BadInput(f'sample.by: {run.suite.dataset} has no column "{name}". {advice}')
    return pl.col(f"tag:{name.casefold()}")
