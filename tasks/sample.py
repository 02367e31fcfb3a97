"""Stage 2: the conversations to evaluate, each with its stratum and weight."""

import json
from pathlib import Path

import polars as pl

from ragtide.errors import BadInput, nearest
from ragtide.history.attempt import read
from ragtide.language.words import length
from ragtide.metrics.sampling import draw
from ragtide.records import digest
from ragtide.tasks.run import Run, stage

_NONE = "(none)"


@stage
def sample(run: Run, dataset: Path) -> tuple[Path, Path]:
    """The `items` table, and the same rows with the dataset's own contexts and answers."""
    settings, rows = run.suite.sample, pl.scan_parquet(dataset, glob=False, hive_partitioning=False)
    firsts = (
        rows.select("conversation_id", "turn", "question", "category", "answerable", "tags")
        .with_columns(turns=pl.len().over("conversation_id"))
        .filter(turn=1)
        .collect()
    )
    by = settings.by
    if by is None:
        by = ["category"] if firsts["category"].is_not_null().any() else ["turns", "question_length"]
    values = [pl.lit(_values(run, firsts, name)).cast(pl.String).fill_null(_NONE) for name in by]
    strata = firsts.select("conversation_id", stratum=pl.concat_str(values or pl.lit(_NONE), separator=" / "))
    size = firsts.height if settings.size == "all" else settings.size
    chosen = draw(strata.with_columns(slice="stratum"), min(size, run.limit or size), settings.seed)
    if missed := strata["stratum"].n_unique() - chosen["slice"].n_unique():
        run.note(f"Too many strata to draw from each: small ones were pooled, and {missed:,} got no item.")
    drawn = run.attempt.folder / "drawn.parquet"
    rows.join(chosen.lazy(), on="conversation_id", maintain_order="left").sink_parquet(drawn)
    items = (
        row
        | {
            "reference": row["references"],
            "tags": json.loads(row["tags"]),
            "content_hash": digest(row["question"], sorted(row["references"]), sorted(row["gold_ids"]))[:16],
        }
        for row in read(drawn)
    )
    return run.attempt.write("items", items), drawn


def scope(items: Path) -> dict[str, int]:
    """The dataset's conversations, those that were drawn, and their turns."""
    weights = [(item["conversation_id"], item["weight"]) for item in read(items)]
    drawn = dict(weights)
    return {"population": round(sum(drawn.values())), "conversations": len(drawn), "items": len(weights)}


def _values(run: Run, firsts: pl.DataFrame, name: str) -> pl.Series:
    """What each conversation's first turn has in a column, or in one of the two derived ones."""
    field = {column.casefold(): field for field, column in run.suite.columns.items()}.get(
        name.casefold(), name
    )
    if field.casefold() in ("category", "answerable") and firsts[field.casefold()].is_not_null().any():
        return firsts[field.casefold()]
    if name == "turns":
        return firsts["turns"].clip(upper_bound=3).replace_strict({1: "1 turn", 2: "2 turns", 3: "3+ turns"})
    if name == "question_length":
        # Fixed bounds: quantiles would move as the file grows, and reshuffle the sample.
        lengths = map(length, firsts["question"])
        return pl.Series(["short" if n <= 8 else "medium" if n <= 20 else "long" for n in lengths])
    tags = {
        raw: {k.casefold(): v.strip() or None for k, v in json.loads(raw).items()}
        for raw in set(firsts["tags"])
    }
    known = {key for found in tags.values() for key in found}
    if name.casefold() not in known:
        advice = nearest(name, {*known, "answerable", "turns", "question_length"})
        raise BadInput(f'sample.by: {run.suite.dataset} has no column "{name}". {advice}')
    return pl.Series([tags[raw].get(name.casefold()) for raw in firsts["tags"]], dtype=pl.String)
