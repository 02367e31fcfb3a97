"""A run's items as one wide table: parquet, CSV or Excel."""

import csv
import io
import json
from typing import Any

import polars as pl
import xlsxwriter

from ragtide.errors import BadInput

_CELL, _ROWS = 32_767, 1_048_575
_CUT = "… [cut: too long for Excel]"
_COLUMNS = (
    "item_id",
    "conversation_id",
    "turn",
    "question",
    "reference",
    "gold_ids",
    "category",
    "answerable",
)


def wide_rows(items: list[dict[str, Any]]) -> list[dict[str, Any]]:
    tags = dict.fromkeys(tag for item in items for tag in item["tags"])
    marked = any(item["must_pass"] for item in items)
    return [
        {name: item[name] for name in _COLUMNS}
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
        | {f"tag.{tag}": item["tags"].get(tag) for tag in tags}
        for item in items
    ]


def _missing(item: dict[str, Any]) -> list[str]:
    absent = {"answer": (item["answer"] or {}).get("text") is None, "contexts": not item["retrieved"]}
    return [name for name, is_absent in absent.items() if is_absent]


def as_parquet(rows: list[dict[str, Any]]) -> bytes:
    pl.DataFrame(rows, infer_schema_length=None).write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def as_csv(rows: list[dict[str, Any]]) -> bytes:
    def inert(value: Any) -> Any:
        # A spreadsheet would run such a cell as a formula.
        risky = isinstance(value, str) and (
            value.lstrip().startswith((*"=+-@＝＋－＠",)) or value.startswith(("\t", "\r"))
        )
        return f"'{value}" if risky else value

    writer = csv.writer(buffer := io.StringIO())
    writer.writerows([inert(cell) for cell in row] for row in _cells(rows))
    # Without the byte-order mark, Excel reads Chinese in the machine's legacy encoding.
    return buffer.getvalue().encode("utf-8-sig")


def as_excel(rows: list[dict[str, Any]]) -> bytes:
    if len(rows) > _ROWS:
        raise BadInput(f"Excel holds {_ROWS:,} rows, and this run has {len(rows):,}. Export CSV or parquet.")
    with xlsxwriter.Workbook(buffer := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet("items")
        sheet.freeze_panes(1, 0)
        cell_format = book.add_format({"valign": "top", "text_wrap": True})
        for column, name in enumerate(rows[0]):
            longest = max(len(str(row[name])) for row in rows[:200])
            sheet.set_column(column, column, min(70, max(16, longest // 4)), cell_format)
        for row, cells in enumerate(_cells(rows)):
            for column, cell in enumerate(cells):
                if isinstance(cell, str):
                    # write() would make a formula of "=..." and of "{=...}".
                    sheet.write_string(
                        row, column, cell if len(cell) <= _CELL else cell[: _CELL - len(_CUT)] + _CUT
                    )
                else:
                    sheet.write(row, column, cell)
    return buffer.getvalue()


def _cells(rows: list[dict[str, Any]]) -> list[list[Any]]:
    def cell(value: Any) -> Any:
        if not isinstance(value, list):
            return value
        lone = len(value) == 1 and isinstance(value[0], str) and not value[0].startswith("[")
        return value[0] if lone else json.dumps(value, ensure_ascii=False) if value else None

    return [list(rows[0]), *([cell(value) for value in row.values()] for row in rows)]
