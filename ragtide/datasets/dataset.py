"""A dataset file of any format as rows."""

from collections.abc import Callable, Iterator, Mapping

from ragtide.datasets import limits
from ragtide.datasets.bedrock import conversation_rows, unwrapped
from ragtide.datasets.columns import LoneAnswer, read_columns
from ragtide.datasets.delimited import read_delimited
from ragtide.datasets.excel import read_excel
from ragtide.datasets.exported import undo_export
from ragtide.datasets.fields import Fields
from ragtide.datasets.json_file import json_records
from ragtide.datasets.jsonl import Problems
from ragtide.datasets.parquet import parquet_records
from ragtide.datasets.rows import DatasetRow
from ragtide.datasets.source import Record, Records, Source
from ragtide.files import PathLike, io_errors
from ragtide.language.encoding import TextFile


class Dataset:
    """An open dataset file.

    Opening it decides how its columns are read. What is wrong with single rows goes to `problems`.
    """

    def __init__(
        self,
        path: PathLike,
        columns: Mapping[str, str],
        lone_answer: LoneAnswer = lambda _: None,
        is_source: Callable[[str], bool] = lambda _: False,
    ) -> None:
        self.problems = Problems(path)
        self._path, self._columns = path, columns
        self._source = source = undo_export(
            open_source(path, columns, self.problems), path.suffix.lower() == ".csv", self.problems
        )
        self._fields = None
        said = []
        if any("conversationTurns" in shape for shape in source.column_sets):
            said.append("conversationTurns, as Bedrock lays them out")
        self.renamed = bool(source.remarks)
        """Whether anything was read differently from the plain layout."""
        if column_sets := [shape for shape in source.column_sets if "conversationTurns" not in shape]:
            reading = read_columns(path, column_sets, columns, lone_answer)
            self._fields = Fields(reading, source.typed, is_source)
            self.renamed |= reading.renamed
            said.append(str(reading))
        self.reading = "; ".join([*said, *source.remarks])

    def rows(self) -> Iterator[tuple[int, DatasetRow]]:
        """Yield each row with its line, row or record number. Rows that share one form a conversation."""
        for count, (line, record) in enumerate(self._source.records, start=1):
            limits.check_limit(self._path, count, limits.ROWS, "rows")
            rows = []
            try:
                if "conversationTurns" in record:
                    rows = conversation_rows(record, self._columns)
                elif self._fields:
                    rows = [self._fields.row(record)]
            except* ValueError as group:
                for error in group.exceptions:
                    self.problems.add(line, error)
            for row in rows:
                yield line, row


def open_source(path: PathLike, columns: Mapping[str, str], problems: Problems) -> Source:
    with io_errors(path):
        limits.check_limit(path, path.stat().st_size, limits.BYTES, "bytes")
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xlsm", ".xls"):
        problems.unit = "row"
        return read_excel(path, columns)
    if suffix in (".parquet", ".pq"):
        problems.unit = "row"
        return _gathered(path, parquet_records(path), problems, [])
    text = TextFile(path)
    braced = next(filter(None, map(str.strip, text.lines())), "").startswith(("{", "["))
    if suffix in (".csv", ".tsv") or not (braced or suffix in (".json", ".jsonl", ".ndjson")):
        return read_delimited(path, text, columns, problems)
    remarks: list[str] = []
    return _gathered(path, json_records(path, text, columns, problems, remarks), problems, remarks)


def _gathered(path: PathLike, records: Records, problems: Problems, remarks: list[str]) -> Source:
    """Build a source in two passes, because the last record may be the first to have a reference."""

    def filled() -> Iterator[tuple[int, Record]]:
        for line, record in records(problems):
            if _is_filled(record):
                yield line, unwrapped(record)

    column_sets: dict[tuple[str, ...], None] = {}
    names: set[str] = set()
    for count, (_, record) in enumerate(records(None), start=1):
        limits.check_limit(path, count, limits.ROWS, "rows")
        if tuple(record) not in column_sets and _is_filled(record):
            shape = tuple(unwrapped(record))
            column_sets[shape] = None
            names.update(shape)
            limits.check_limit(path, len(names), limits.COLUMNS, "columns")
    return Source(column_sets, filled(), remarks=remarks)


def _is_filled(record: Record) -> bool:
    for value in record.values():
        if value.strip() if isinstance(value, str) else value not in (None, []):
            return True
    return "conversationTurns" in record
