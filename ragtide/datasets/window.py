"""What a log's `time` column decides: which rows are recent enough, and the order of the turns."""

from datetime import UTC, datetime, timedelta

import polars as pl

from ragtide.datasets.advice import choose
from ragtide.datasets.columns import named
from ragtide.datasets.dataset import Dataset, Part
from ragtide.datasets.headers import meaning
from ragtide.datasets.source import is_filled
from ragtide.datasets.times import readings
from ragtide.errors import BadInput, EmptyWindow

_SPELLING = "Write it as 2025-03-01T09:30:00Z."


def cells_of(dataset: Dataset, part: Part, frame: pl.DataFrame, columns: list[str]) -> pl.Series:
    """Return each row's text in the first of these columns or paths that has one."""
    found = pl.Series([None] * frame.height, dtype=pl.String)
    for column in columns:
        if frame.schema.get(column) == pl.String:
            found = found.fill_null(frame[column])
        elif column in frame.columns or column in dataset.fields.reading.paths:
            cells = (dataset.fields.cell(record, column) for record in part.records())
            found = found.fill_null(
                pl.Series([c if isinstance(c, str) else None for c in cells], dtype=pl.String)
            )
    return found


def timed(dataset: Dataset, start: datetime | None) -> pl.DataFrame | None:
    """Return the `part`, `place`, `order` and `is_recent` of the rows to keep, or None if time plays no role.

    An older row is kept only as the history of a conversation that has a recent one.
    """
    columns, groups = dataset.fields.columns_of("time"), dataset.fields.columns_of("conversation_id")
    if "conversationTurns" in dataset.names and not columns:
        weak = [name for name in dataset.names if meaning(name, weak=True) == "time"]
        columns = named(dataset.names, dataset.columns["time"]) if "time" in dataset.columns else weak[:1]
    if start and not columns and dataset.parts:
        error = BadInput(f"{dataset.path}: read.since needs each row's time, and no column is named so.")
        first = next(dataset.parts[0].records(), {})
        dated = [n for n, c in first.items() if isinstance(c, str) and readings(pl.Series([c]))[0][0]]
        raise (
            choose(f"{error} Name it", *({"columns.time": n} for n in dated))
            if dated
            else dataset.advised(error)
        )
    if not dataset.parts or not columns or not (start or groups):
        return None
    rows = pl.concat(
        frame.select(
            line=pl.first(),
            part=pl.lit(number, pl.Int32),
            place=pl.int_range(pl.len(), dtype=pl.Int32),
            text=cells_of(dataset, part, frame, columns),
            group=cells_of(dataset, part, frame, groups).str.strip_chars().replace("", None),
        )
        for number, part in enumerate(dataset.parts)
        for frame in [part.frame()]
    )
    outcomes = [_outcome(rows.with_columns(time=moments), start) for moments in readings(rows["text"])]
    found = outcomes[0]
    lacking = found.filter(pl.col("time").is_null() & (pl.col("group").is_not_null() | bool(start)))
    is_lacking = False
    for (number,), bad in lacking.group_by("part", maintain_order=True):
        part = dataset.parts[number]
        for line, record in zip(bad["line"], part.records(bad["place"].to_list()), strict=True):
            is_lacking |= is_filled(record)
            if is_filled(record) and (start or "time" in dataset.columns):
                part.table.problems.add(line, f'"{columns[0]}" is missing or is no date. {_SPELLING}')
    # Such a row would be recent in every run. A day's grace allows for local times without a zone.
    latest = datetime.now(UTC) + timedelta(days=1)
    future = found.filter(bool(start), *(other["time"] > latest for other in outcomes))
    for number, line, time in future.select("part", "line", "time").iter_rows():
        what = f'"{columns[0]}" reads as {time:%Y-%m-%d}, which is in the future. {_SPELLING}'
        dataset.parts[number].table.problems.add(line, what)
    dataset.raise_problems()
    if is_lacking:
        dataset.remarks.append(f'where "{columns[0]}" is missing or is no date, turns are in file order')
    if not all(
        found.select("is_recent", "order").equals(other.select("is_recent", "order")) for other in outcomes
    ):
        raise BadInput(
            f'{dataset.path}: in "{columns[0]}", the day or the month could come first. {_SPELLING}'
        )
    if start and not found["is_recent"].any():
        last = found.select(pl.col("time").max().dt.strftime("%Y-%m-%d %H:%M")).item()
        raise EmptyWindow(
            f"{dataset.path}: no row is from {start:%Y-%m-%d %H:%M} UTC or later; the last is from {last}. "
            "Widen read.since, or see why the log has stopped."
        )
    if start:
        count = found["is_recent"].sum()
        dataset.remarks.append(
            f"{count:,} of {found.height:,} rows are from {start:%Y-%m-%d %H:%M} UTC or later"
        )
    is_kept = pl.col("is_recent") | (pl.col("group").is_not_null() & pl.col("is_recent").any().over("group"))
    return found.filter(is_kept).select("part", "place", "order", "is_recent")


def _outcome(rows: pl.DataFrame, start: datetime | None) -> pl.DataFrame:
    time = pl.col("time")
    # Where turns run from new to old, so do those that share a second. The order of whole conversations
    # shows nothing, since each turn may carry the time at which its conversation began.
    steps = rows.drop_nulls("group").select(time.dt.epoch("us").diff().over("group"))["time"]
    is_backwards = (steps < 0).any() and not (steps > 0).any()
    position = pl.int_range(pl.len())
    rows = rows.with_columns(
        key=pl.when(time.is_null().any().over("group"))
        .then(pl.struct(at=pl.lit(0, pl.Int64), position=position))
        .otherwise(pl.struct(at=time.dt.epoch("us"), position=-position if is_backwards else position))
    )
    order = pl.when(pl.col("group").is_not_null()).then(pl.col("key").rank("ordinal").over("group"))
    return rows.with_columns(order=order, is_recent=(time >= start).fill_null(False) if start else True)
