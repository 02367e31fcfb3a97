"""A dataset of any format: its files read into frames on disk, and its columns given their meanings."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from tempfile import mkstemp
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from ragtide.datasets import limits
from ragtide.datasets.columns import LoneAnswer, Reading, listed, read_columns
from ragtide.datasets.dropping import Dropper
from ragtide.datasets.exported import TAGS, is_export, undo_export
from ragtide.datasets.fields import Fields
from ragtide.datasets.files import dataset_files, record_of, tables, with_encoding
from ragtide.datasets.qrels import read_qrels
from ragtide.datasets.rows import DatasetRow
from ragtide.datasets.source import FRAME_BYTES, File, Record, Table, is_filled
from ragtide.datasets.suggesting import Sample
from ragtide.errors import BadInput
from ragtide.files import PathLike
from ragtide.language.encoding import Undecodable
from ragtide.suite.reading import Read


class Part(NamedTuple):
    """A frame on disk."""

    path: Path
    table: Table
    origin: str
    """This names the file and the sheet within the dataset."""
    is_export: bool = False

    def frame(self) -> pl.DataFrame:
        frame = pl.DataFrame(self._arrow())
        names = {name: self.table.renamed.get(name, name) for name in frame.columns}
        return pl.DataFrame({new: frame[old] for old, new in names.items() if new is not None})

    def records(self, places: Sequence[int] | None = None) -> Iterator[Record]:
        rows = self._arrow()
        if places is not None:
            # Slices of the mapped file copy nothing, where `take` would read it all.
            is_sparse = len(places) < rows.num_rows // 10
            pieces = [rows.slice(0, 0), *(rows.slice(place, 1) for place in places if is_sparse)]
            rows = pa.concat_tables(pieces) if is_sparse else rows.take(pa.array(places, pa.int64()))
        return (record_of(cells, self.table) for cells in rows.to_pylist())

    def _arrow(self) -> pa.Table:
        with pa.memory_map(str(self.path)) as file:
            return pa.ipc.open_file(file).read_all()


class Dataset:
    """Opening a dataset reads it once, into the folder `scratch`, and decides what its columns mean."""

    def __init__(
        self,
        path: PathLike,
        scratch: Path,
        columns: Mapping[str, str],
        read: Read,
        lone_answer: LoneAnswer = lambda _: None,
        is_source: Callable[[str], bool] = lambda _: False,
    ) -> None:
        self.path, self.scratch, self.columns, self.read = path, scratch, columns, read
        self.parts: list[Part] = []
        self.tables: list[Table] = []
        self.remarks: list[str] = []
        try:
            self._load()
        except Undecodable as error:
            raise with_encoding(error) from None
        shapes = [shape for table in self.tables for shape in table.column_sets]
        self.names = list(dict.fromkeys(name for shape in shapes for name in shape))
        limits.check_limit(path, len(self.names), limits.COLUMNS, "columns")
        reading = Reading([], [], set(), {})
        if plain_shapes := dict.fromkeys(shape for shape in shapes if "conversationTurns" not in shape):
            try:
                reading = read_columns(path, plain_shapes, columns, lone_answer)
            except BadInput as error:
                raise self.advised(error) from None
        self.qrels = read_qrels(read.qrels) if read.qrels else {}
        self.fields = Fields(reading, columns, is_source, self.qrels)
        for column in reading.paths:
            if all(
                self.fields.cell(record, column) is None for part in self.parts for record in part.records()
            ):
                absent = BadInput(f'{path}: there is no "{column}" column, only {listed(self.names)}.')
                raise self.advised(absent, wrong=column)

    def describe(self) -> str:
        said = ["conversationTurns, as Bedrock lays them out"] * ("conversationTurns" in self.names)
        return "; ".join(filter(None, [*said, str(self.fields.reading), *self.remarks]))

    def rows(self, part: Part, record: Record) -> list[DatasetRow]:
        """Return a record's turns. Raise ValueError, or an ExceptionGroup of them, if it is bad."""
        if not is_filled(record):
            return []
        record = undo_export(record, part.table) if part.is_export else record
        return self.fields.rows(record, part.table.typed, part.table.sheet)

    def raise_problems(self) -> None:
        if lines := [line for table in self.tables for line in table.problems.messages()]:
            raise self.advised(BadInput("\n".join(lines[:200])))

    def _load(self) -> None:
        files, others = dataset_files(self.path, self.read)
        dropper = Dropper(self.read.drop)
        self.scratch.mkdir(parents=True, exist_ok=True)
        remarks: dict[str, list[str]] = {}
        for name, path in files.items():
            file = File(path, self.read, self.columns)
            for table in tables(file):
                paths = [self._write(frame) for frame in _joined(path, map(dropper.frame, table.frames))]
                table.renamed |= TAGS if is_export(table) else {}
                table.column_sets = {
                    tuple(table.renamed.get(name) or name for name in dropper.kept(shape)): None
                    for shape in table.column_sets
                }
                origin = "/".join(filter(None, [name * (len(files) > 1), table.sheet]))
                self.parts += [Part(one, table, origin, is_export(table)) for one in paths]
                self.tables.append(table)
            for remark in dict.fromkeys(file.remarks):
                remarks.setdefault(remark, []).append(name)
        _keep_empty_cells(self.tables)
        if self.path not in files.values():
            self.remarks.append(f"read {len(files):,} file{'s' * (len(files) > 1)}")
        self.remarks += [f"not read: {listed(others)}"] * bool(others)
        self.remarks += [f"in {listed(names)}, " * (len(files) > 1) + said for said, names in remarks.items()]
        if self.parts:
            dropper.check(self.path)

    def _write(self, frame: pl.DataFrame) -> Path:
        handle, name = mkstemp(".arrow", dir=self.scratch)
        with os.fdopen(handle, "wb") as file:
            frame.write_ipc(
                file,
                compression="uncompressed",
                record_batch_size=frame.height or None,
                compat_level=pl.CompatLevel.oldest(),
            )
        return Path(name)

    def advised(self, error: BadInput, wrong: str | None = None) -> BadInput:
        """Add the settings that would load this dataset. `wrong` is a column that was named in vain."""
        records = islice(filter(is_filled, (r for part in self.parts for r in part.records())), 50)
        if "conversationTurns" in self.names:
            return error
        return Sample(self.path, self.names, list(records), self.columns, self.read).advised(error, wrong)


def _keep_empty_cells(found: list[Table]) -> None:
    """Count a column as missing only if no file or sheet fills it, or a day without answers is not scored."""
    filled = {
        name
        for table in found
        for shape in table.column_sets
        for name in shape
        if table.renamed.get(name, name)
    }
    for table in found:
        restored = filled - set(table.renamed.values())
        table.renamed = {old: new for old, new in table.renamed.items() if new or old not in restored}


def _joined(path: PathLike, frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Join small frames, since the work on each has a fixed cost."""
    held: list[pl.DataFrame] = []
    size, count = 0.0, 0
    for frame in frames:
        limits.check_limit(path, count := count + frame.height, limits.ROWS, "rows")
        if held and (size > FRAME_BYTES or frame.schema != held[0].schema):
            yield pl.concat(held, rechunk=True)
            held, size = [], 0
        held.append(frame)
        size += frame.estimated_size()
    if held:
        yield pl.concat(held, rechunk=True)
