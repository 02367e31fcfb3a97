"""A run's items as one wide table: parquet, CSV or Excel."""

import csv
import io
import json
from collections.abc import Callable, Iterable
from functools import partial
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from ragtide.errors import BadInput
from ragtide.records import Row

Batches = Iterable[list[Row]]
"""All of the rows have the same columns, and only one batch is held at a time."""

_CELL, _ROWS = 32_767, 1_048_575
_CUT = "… [cut: too long for Excel]"
ITEM_COLUMNS = (
    "item_id",
    "conversation_id",
    "turn",
    "question",
    "reference",
    "gold_ids",
    "category",
    "answerable",
)
_TYPES = {
    **dict.fromkeys((*ITEM_COLUMNS, "answer", "missing", "stratum"), pa.string()),
    **dict.fromkeys(("reference", "gold_ids"), pa.list_(pa.string())),
    **dict.fromkeys(("answerable", "must_pass"), pa.bool_()),
    "turn": pa.int64(),
    "contexts": pa.list_(pa.struct({"text": pa.string(), "source": pa.string(), "score": pa.float64()})),
}


class Layout(NamedTuple):
    """The columns that depend on all of a run's items."""

    tags: list[str]
    must_pass: bool

    @classmethod
    def of(cls, items: Iterable[Row]) -> "Layout":
        tags: dict[str, None] = {}
        must_pass = False
        for item in items:
            tags |= dict.fromkeys([*item["tags"], *(["evidence"] if item["evidence"] else [])])
            must_pass |= bool(item["must_pass"])
        return cls(list(tags), must_pass)


def wide_rows(items: list[Row], layout: Layout | None = None) -> list[Row]:
    """Return a row for each item. Where the items are only a part of a run, give the run's layout."""
    tags, marked = layout or Layout.of(items)
    return [
        {name: item[name] for name in ITEM_COLUMNS}
        | {
            "answer": (item["answer"] or {}).get("text"),
            "contexts": item["contexts"] if item["retrieved"] else None,
        }
        | ({"must_pass": bool(item["must_pass"])} if marked else {})
        # A blank cell alone would be read back as an empty answer, or as retrieval that found nothing.
        | {"missing": " ".join(_missing(item)) or None}
        | {name: item[name] for name in ("stratum", "weight")}
        | {
            metric if part == "value" else f"{metric}.{part}": score[part]
            for name, score in item["scores"].items()
            # A dimension may be called "answer".
            for metric in [f"score.{name}" if name in item else name]
            for part in ("value", "status", "passed", "label", "reason")
        }
        | {f"tag.{tag}": own.get(tag) for own in [_tags(item)] for tag in tags}
        for item in items
    ]


def _tags(item: Row) -> dict[str, str]:
    """Evidence is read back from the tag of that name, whatever the dataset called its column."""
    quotes = {"evidence": json.dumps(item["evidence"], ensure_ascii=False)} if item["evidence"] else {}
    return quotes | dict(item["tags"])


def _missing(item: dict[str, Any]) -> list[str]:
    absent = {"answer": (item["answer"] or {}).get("text") is None, "contexts": not item["retrieved"]}
    return [name for name, is_absent in absent.items() if is_absent]


def write_parquet(batches: Batches, file: IO[bytes]) -> None:
    writer = None
    for rows in batches:
        writer = writer or pq.ParquetWriter(file, _schema(rows[0]), compression="zstd")
        writer.write_table(pa.Table.from_pylist(rows, writer.schema))
    if writer:
        writer.close()


def _schema(row: Row) -> pa.Schema:
    """Return the columns' types by their names, as a column may be empty in the first batch."""

    def kind(name: str) -> pa.DataType:
        if name == "weight" or {f"{name}.status", f"{name}.passed"} <= row.keys():
            return pa.float64()
        is_flag = name.endswith(".passed") and not name.startswith("tag.")
        return _TYPES.get(name, pa.bool_() if is_flag else pa.string())

    return pa.schema({name: kind(name) for name in row})


def write_csv(batches: Batches, file: IO[bytes]) -> None:
    def inert(value: Any) -> Any:
        # A spreadsheet would run such a cell as a formula.
        risky = isinstance(value, str) and (
            value.lstrip().startswith((*"=+-@＝＋－＠",)) or value.startswith(("\t", "\r"))
        )
        return f"'{value}" if risky else value

    for number, rows in enumerate(batches):
        writer = csv.writer(buffer := io.StringIO())
        writer.writerows([inert(cell) for cell in row] for row in _cells(rows, header=not number))
        # Without the byte-order mark, Excel reads Chinese in the machine's legacy encoding.
        file.write(buffer.getvalue().encode("utf-8" if number else "utf-8-sig"))


def check_fits_excel(count: int) -> None:
    if count > _ROWS:
        raise BadInput(f"Excel holds {_ROWS:,} rows, and this run has {count:,}. Export CSV or parquet.")


def write_excel(batches: Batches, file: IO[bytes]) -> None:
    import xlsxwriter  # Imported here, as every run loads this module.

    with xlsxwriter.Workbook(file, {"constant_memory": True, "use_zip64": True}) as book:
        sheet, row = book.add_worksheet("items"), 0
        sheet.freeze_panes(1, 0)
        cell_format = book.add_format({"valign": "top", "text_wrap": True})
        for rows in batches:
            check_fits_excel(max(0, row - 1) + len(rows))
            if not row:
                for column, name in enumerate(rows[0]):
                    longest = max(len(str(first[name])) for first in rows[:200])
                    sheet.set_column(column, column, min(70, max(16, longest // 4)), cell_format)
            for cells in _cells(rows, header=not row):
                for column, cell in enumerate(cells):
                    if isinstance(cell, str):
                        # write() would make a formula of "=..." and of "{=...}".
                        sheet.write_string(
                            row, column, cell if len(cell) <= _CELL else cell[: _CELL - len(_CUT)] + _CUT
                        )
                    else:
                        sheet.write(row, column, cell)
                row += 1


def _as_bytes(write: Callable[[Batches, IO[bytes]], None], rows: list[Row]) -> bytes:
    write([rows], buffer := io.BytesIO())
    return buffer.getvalue()


as_csv, as_excel = partial(_as_bytes, write_csv), partial(_as_bytes, write_excel)


def _cells(rows: list[Row], header: bool) -> list[list[Any]]:
    def cell(value: Any) -> Any:
        if not isinstance(value, list):
            return value
        lone = len(value) == 1 and isinstance(value[0], str) and not value[0].startswith("[")
        return value[0] if lone else json.dumps(value, ensure_ascii=False) if value else None

    body = [[cell(value) for value in row.values()] for row in rows]
    return [list(rows[0]), *body] if header else body
