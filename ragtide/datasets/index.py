"""A dataset as a checked index of its rows, with the texts on disk, so that a large one can be sampled."""

import hashlib
import json
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

import polars as pl

from ragtide.datasets import limits
from ragtide.datasets.dataset import Dataset, Part
from ragtide.datasets.rows import TRUTH, DatasetRow
from ragtide.datasets.source import LINE
from ragtide.datasets.window import timed
from ragtide.errors import BadInput
from ragtide.language.words import UNSPACED
from ragtide.records import Row

_NAMES, _FLAGS = ("id", "conversation_id", "category"), ("answerable", "must_pass")


@dataclass(frozen=True)
class DatasetIndex:
    """`index` is all that sampling needs, with a column `tag:NAME` for each tag that was asked for."""

    index: pl.DataFrame
    dataset: Dataset
    tags: set[str]
    """These are the names of all the dataset's tags, in lower case."""
    older: pl.DataFrame
    """These turns are from before `read.since`, and are only the history of later ones."""

    def rows(self, chosen: pl.DataFrame) -> Iterator[Row]:
        """Yield the chosen rows of the index, with their texts."""
        for batch in chosen.iter_slices(2000):
            older = self.older.filter(pl.col("conversation_id").is_in(batch["conversation_id"].implode()))
            history: dict[str, list[dict[str, str]]] = {}
            for conversation, row in zip(
                older["conversation_id"], read_rows(self.dataset, older), strict=True
            ):
                said = (("user", row.question), ("assistant", row.answer))
                history.setdefault(conversation, []).extend({"role": r, "content": t} for r, t in said if t)
            for entry, row in zip(batch.iter_rows(named=True), read_rows(self.dataset, batch), strict=True):
                if entry["turn"] == 1 and entry["conversation_id"] in history:
                    row.tags.setdefault(
                        "history", json.dumps(history[entry["conversation_id"]], ensure_ascii=False)
                    )
                yield entry | _texts(row)


def _texts(row: DatasetRow) -> Row:
    own = {name: getattr(row, name) for name in row.__slots__ if name not in _NAMES}
    return {
        **own,
        "reference": row.references,
        "contexts": row.contexts
        and [{"text": c.text, "source": c.source, "score": c.score} for c in row.contexts],
        "citations": [asdict(citation) for citation in row.citations],
    }


def read_rows(dataset: Dataset, chosen: pl.DataFrame) -> list[DatasetRow]:
    """Return the rows of these entries of the index, which are known to be sound."""
    found = {}
    for number, places in chosen.group_by("part").agg(pl.col("place").unique()).iter_rows():
        part = dataset.parts[number]
        for place, record in zip(places, part.records(places), strict=True):
            found[number, place] = dataset.rows(part, record)
    return [
        found[part, place][step] for part, place, step in chosen.select("part", "place", "step").iter_rows()
    ]


def build_index(
    dataset: Dataset, tags: Collection[str] = (), by: list[str] | None = None, start: datetime | None = None
) -> DatasetIndex:
    """Check every row from `start` on, and give it an id. `by` names the strata."""
    wanted = sorted({name.casefold() for name in [*tags, *(by or ()), "turn"]})
    window, entries, found_tags, count = timed(dataset, start), [], set[str](), 0
    for number, part in enumerate(dataset.parts):
        kept = None if window is None else window.filter(part=number)
        if kept is None or kept.height:
            entry = _entries(dataset, part, kept, wanted, found_tags).with_columns(
                part=pl.lit(number, pl.Int64)
            )
            entries.append(_condensed(entry, by))
            limits.check_limit(dataset.path, count := count + entry.height, limits.ROWS, "rows")
    if not count:
        dataset.raise_problems()
        raise BadInput(f'{dataset.path}: there are no questions. Add rows with a "question".')
    index = _apart(dataset, pl.concat(entries, rechunk=True), has_times=window is not None)
    entries.clear()
    index = _identified(dataset, _in_turn(dataset, index, window))
    dataset.raise_problems()
    older, recent = index.filter(~pl.col("is_recent")), index.filter("is_recent").drop("is_recent")
    # Grouping a million rows takes far more memory than seeing that there is nothing to group.
    turn = pl.int_range(1, pl.len() + 1).over("conversation_id")
    recent = recent.with_columns(
        turn=pl.lit(1, pl.Int64) if _are_distinct(recent["conversation_id"]) else turn
    )
    return DatasetIndex(recent, dataset, {tag.casefold() for tag in found_tags}, older)


def _are_distinct(texts: pl.Series) -> bool:
    return texts.hash().sort().n_unique() == len(texts)


def _entries(
    dataset: Dataset, part: Part, kept: pl.DataFrame | None, tags: list[str], found: set[str]
) -> pl.DataFrame:
    """Return an entry for each turn in the part, and add the names of its tags to `found`."""
    frame, reading = part.frame(), dataset.fields.reading
    schema: dict[str, pl.DataType] = dict.fromkeys(("line", "place", "step"), pl.Int64()) | dict.fromkeys(
        ("question", *_NAMES), pl.String()
    )
    schema |= dict.fromkeys(_FLAGS, pl.Boolean()) | {f"tag:{name}": pl.String() for name in tags}
    tag_columns = {name.strip().casefold(): name for name in reading.tags if name in frame.columns}
    # Whether a row is answerable may depend on the words of its reference.
    is_unusual = any(
        [part.is_export, part.table.sheet, {"answerable", "history", "reference_contexts"} & set(tags)]
    )
    is_unusual |= any(frame.schema[tag_columns[tag]] != pl.String for tag in tags if tag in tag_columns)
    is_sound = frame.with_columns(
        (pl.lit(False) if is_unusual else dataset.fields.sound(frame.schema)).alias(LINE)
    )[LINE]
    places = pl.int_range(frame.height, eager=True)
    is_kept = places >= 0 if kept is None else places.is_in(kept["place"].cast(pl.Int64).implode())

    def text(*columns: str | None) -> pl.Expr:
        given = (frame[name] for name in columns if name and frame.schema.get(name) == pl.String)
        return pl.lit(next(given, None), pl.String)

    def trimmed(cell: pl.Expr) -> pl.Expr:
        return pl.when((cell := cell.str.strip_chars()) != "").then(cell)

    of = dataset.fields.columns_of
    sound = frame.select(
        line=pl.first(),
        place=places,
        step=pl.lit(0, pl.Int64),
        question=text(*of("question")),
        **{name: trimmed(text(*of(name))) for name in _NAMES},
        **{
            name: text(*of(name)).str.to_lowercase().replace_strict(TRUTH, default=name == "answerable")
            for name in _FLAGS
        },
        **{f"tag:{name}": trimmed(text(tag_columns.get(name))) for name in tags},
    ).filter(is_sound & is_kept)
    if sound.height:
        found.update(name for name in tag_columns.values() if frame[name].null_count() < frame.height)
        found.update(["reference_contexts"] * bool(of("reference_contexts")))
    others, lines = places.filter(~is_sound & is_kept).to_list(), frame[LINE].to_list()
    entries: list[list[Any]] = []
    for place, record in zip(others, part.records(others), strict=True):
        try:
            for step, row in enumerate(dataset.rows(part, record)):
                found.update(row.tags)
                given = {name.strip().casefold(): tag.strip() or None for name, tag in row.tags.items()}
                own = (getattr(row, name) for name in ("question", *_NAMES, *_FLAGS))
                entries.append([lines[place], place, step, *own, *map(given.get, tags)])
        except* ValueError as group:
            for error in group.exceptions:
                part.table.problems.add(lines[place], error)
    return (
        pl.concat([sound, pl.DataFrame(entries, schema, orient="row")])
        .sort("place", "step")
        .with_columns(size=pl.lit(int(frame.estimated_size()) // max(1, frame.height), pl.Int64))
    )


def _condensed(entries: pl.DataFrame, by: list[str] | None) -> pl.DataFrame:
    """Count each question's words if they are needed, and keep only the questions that an id may hash."""
    is_counted = pl.col("category").is_null() if by is None else pl.lit("question_length" in by)
    counted = entries.select(pl.when(is_counted).then("question")).to_series()
    # This is `language.words.length`, for a whole column.
    words = (
        counted.str.count_matches(rf"[{UNSPACED}]|[\w--[{UNSPACED}]]+")
        - counted.str.count_matches(r"\p{Han}") // 2
    )
    is_hashed = pl.col("id").is_null() | pl.col("conversation_id").is_not_null()
    hashed = pl.when(is_hashed).then("question")
    # Going through Arrow copies the texts, which would otherwise keep the whole frame in memory.
    entries = entries.with_columns(words=words, question=hashed)
    small = entries.cast(dict.fromkeys(("line", "place", "step", "part", "size"), pl.Int32))
    return pl.DataFrame(small.to_arrow(compat_level=pl.CompatLevel.oldest()))


def _apart(dataset: Dataset, index: pl.DataFrame, has_times: bool) -> pl.DataFrame:
    """Put its file's or sheet's name before an id that an earlier one has used.

    In a log with times, a conversation may go on in the next file.
    """
    origins = pl.Series([part.origin for part in dataset.parts])
    if origins.n_unique() == 1:
        return index
    origin = pl.col("origin")
    return (
        index.with_columns(origin=origins.gather(index["part"]))
        .with_columns(
            pl.when(origin == origin.first().over(name))
            .then(name)
            .otherwise(origin + ":" + pl.col(name))
            .alias(name)
            for name in (["id"] if has_times else ["id", "conversation_id"])
        )
        .drop("origin")
    )


def _in_turn(dataset: Dataset, index: pl.DataFrame, window: pl.DataFrame | None) -> pl.DataFrame:
    """Order each conversation's rows by time, within the places that they have in the file."""
    turn = pl.col("tag:turn").str.extract(r"\A([0-9]{1,9})\z").cast(pl.Int64)
    if window is not None:
        index = index.join(window, on=["part", "place"], maintain_order="left").with_row_index("position")
        moved = pl.col("position").sort_by(pl.when(turn.is_not_null().all()).then(turn), "order", "position")
        index = index[
            index.select(
                pl.when(pl.col("conversation_id").is_null())
                .then("position")
                .otherwise(moved.over("conversation_id"))
            ).to_series()
        ]
    else:
        index = index.with_columns(is_recent=True)
    numbered = index.filter(pl.col("conversation_id").is_not_null() & turn.is_not_null())
    late = numbered.filter(turn < turn.shift().over("conversation_id"))
    for part, line, number in late.select("part", "line", "tag:turn").iter_rows():
        dataset.parts[part].table.problems.add(
            line, f"turn {number} comes after a later one. Sort the rows by turn."
        )
    return index


def _asked(index: pl.DataFrame) -> Iterator[str | None]:
    """Yield for each row a hash of its conversation's questions so far."""
    so_far: dict[str | None, str] = {}
    asked = ""
    for question, conversation, step in index.select("question", "conversation_id", "step").iter_rows():
        if question is None:
            yield None
            continue
        before = asked if step else so_far.get(conversation, "")
        # A spreadsheet loses the spaces around a question, which must not give it another id.
        question = question.strip().replace("\r\n", "\n")
        yield (asked := hashlib.sha256(f"{before}:{question}".encode()).hexdigest()[:16])
        if conversation:
            so_far[conversation] = asked


def _identified(dataset: Dataset, index: pl.DataFrame) -> pl.DataFrame:
    """Add ids, which come from the user or from the questions, never from a row's place in the file."""
    index = index.with_columns(item_id="id")
    if index["id"].has_nulls():
        index = index.with_columns(asked=pl.Series(list(_asked(index)), dtype=pl.String))
        occurrence = pl.int_range(pl.len()).over("asked", pl.col("id").is_null())
        index = index.with_columns(item_id=pl.coalesce("id", pl.format("{}-{}", "asked", occurrence))).drop(
            "asked"
        )
    if dataset.qrels and not index["id"].is_in(list(dataset.qrels)).any():
        raise BadInput(f"{dataset.read.qrels}: it names none of the ids in {dataset.path}. Check both files.")
    repeats = index.filter(not _are_distinct(index["item_id"]) and pl.col("item_id").is_duplicated()).select(
        "part", "line", "item_id", first=pl.col("line").first().over("item_id")
    )
    for part, line, item_id, first in repeats.filter(~pl.col("item_id").is_first_distinct()).iter_rows():
        problems = dataset.parts[part].table.problems
        problems.add(
            line, f'the id "{item_id}" is already on {problems.unit} {first}. Give each row its own id.'
        )
    # The turns of one record are a conversation, which is named after the last of them.
    last = pl.when(pl.col("step").shift(-1, fill_value=0) == 0).then("item_id").backward_fill()
    last = last if index["step"].max() else pl.col("item_id")
    # A lone item "7" must not join the conversation that the user called "7".
    taken = last.is_in(pl.col("conversation_id").drop_nulls().implode())
    own = pl.when(taken).then("item:" + last).otherwise(last)
    return index.with_columns(conversation_id=pl.coalesce("conversation_id", own)).drop("id", "question")
