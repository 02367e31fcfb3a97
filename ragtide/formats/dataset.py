"""A dataset file of any format as rows."""

from collections.abc import Callable, Iterator, Mapping

from ragtide.files import Place, reaching
from ragtide.formats import limits
from ragtide.formats.bedrock import conversation_rows, unwrapped
from ragtide.formats.columns import LoneAnswer, read_columns
from ragtide.formats.delimited import read_delimited
from ragtide.formats.excel import read_excel
from ragtide.formats.exported import restored
from ragtide.formats.fields import Fields
from ragtide.formats.json_file import json_records
from ragtide.formats.jsonl import Problems
from ragtide.formats.parquet import parquet_records
from ragtide.formats.rows import Row
from ragtide.formats.source import Record, Records, Source
from ragtide.language.encoding import TextFile


class Dataset:
    """Opening one settles how its columns are read. What is wrong with single rows goes to `problems`."""

    def __init__(
        self,
        path: Place,
        columns: Mapping[str, str],
        lone_answer: LoneAnswer = lambda _: None,
        is_source: Callable[[str], bool] = lambda _: False,
    ) -> None:
        self.problems = Problems(path)
        self._path, self._columns = path, columns
        self._source = source = restored(
            open_source(path, columns, self.problems), path.suffix.lower() == ".csv", self.problems
        )
        self._fields = None
        said = []
        if any("conversationTurns" in shape for shape in source.shapes):
            said.append("conversationTurns, as Bedrock lays them out")
        self.renamed = bool(source.remarks)
        """Whether anything was read otherwise than the plain layout has it."""
        if shapes := [shape for shape in source.shapes if "conversationTurns" not in shape]:
            reading = read_columns(path, shapes, columns, lone_answer)
            self._fields = Fields(reading, source.typed, is_source)
            self.renamed |= reading.renamed
            said.append(str(reading))
        self.reading = "; ".join([*said, *source.remarks])

    def rows(self) -> Iterator[tuple[int, Row]]:
        """Each row with its line, row or record number. Rows that share one are turns of a conversation."""
        for count, (line, record) in enumerate(self._source.records, start=1):
            limits.hold(self._path, count, limits.ROWS, "rows")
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


def open_source(path: Place, columns: Mapping[str, str], problems: Problems) -> Source:
    with reaching(path):
        limits.hold(path, path.stat().st_size, limits.BYTES, "bytes")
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


def _gathered(path: Place, records: Records, problems: Problems, remarks: list[str]) -> Source:
    """Goes through the records twice, as the last one may be the first to have a reference."""

    def filled() -> Iterator[tuple[int, Record]]:
        for line, record in records(problems):
            if _is_filled(record):
                yield line, unwrapped(record)

    shapes: dict[tuple[str, ...], None] = {}
    names: set[str] = set()
    for count, (_, record) in enumerate(records(None), start=1):
        limits.hold(path, count, limits.ROWS, "rows")
        if tuple(record) not in shapes and _is_filled(record):
            shape = tuple(unwrapped(record))
            shapes[shape] = None
            names.update(shape)
            limits.hold(path, len(names), limits.COLUMNS, "columns")
    return Source(shapes, filled(), remarks=remarks)


def _is_filled(record: Record) -> bool:
    for value in record.values():
        if value.strip() if isinstance(value, str) else value not in (None, []):
            return True
    return "conversationTurns" in record
