"""The text of Excel and CSV files."""

import csv
import io
from datetime import datetime
from pathlib import Path
from typing import Any

import regex

from ragtide.datasets.documents.archives import check_archive
from ragtide.datasets.documents.tables import Cells, table_text
from ragtide.errors import BadInput
from ragtide.language.encoding import read_text

_OUR_OWN = (["item_id", "conversation_id", "turn", "question"], ["key", "item_id"])
"""An export and a sheet for review begin with these columns."""
_LITERAL = regex.compile(r'"[^"]*"|\\.')
_CURRENCY = regex.compile(r"(?<!\[)\p{Sc}")


def csv_text(path: Path) -> str:
    text = read_text(path)
    lines = text.strip().split("\n", 50)[:50]

    def merit(separator: str) -> tuple[int, float]:
        # A title above the header may have no separator.
        share = sum(separator in line for line in lines) / len(lines)
        return lines[0].count(separator), share if share > 0.5 else 0

    delimiter = "\t" if path.suffix.lower() == ".tsv" else max(",;\t|", key=merit)
    csv.field_size_limit(2**31 - 1)
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    return _table([dict(enumerate(row)) for row in rows])


def excel_text(path: Path) -> str:
    import openpyxl

    check_archive(path)
    # Only the read-only mode streams. The others hold every cell up to the farthest, empty or not.
    with path.open("rb") as file:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        tables = {sheet.title: _table(_rows(sheet)) for sheet in book.worksheets}
    return "\n\n\n".join(f"{title}\n\n{text}" for title, text in tables.items() if text)


def _table(rows: list[Cells]) -> str:
    header = list(rows[0].values()) if rows else []
    if any(header[: len(columns)] == columns for columns in _OUR_OWN):
        raise BadInput("ragtide wrote it, and it holds the answers to a run's questions.")
    return table_text(rows)


def _rows(sheet: Any) -> list[Cells]:
    from lxml import etree
    from openpyxl.utils import range_boundaries

    # Some programs state a sheet's size wrongly, and what lies beyond it would be lost.
    sheet.reset_dimensions()
    rows = [
        {at: _shown(cell) for at, cell in enumerate(row, start=1) if cell.value is not None}
        for row in sheet.iter_rows()
    ]
    width = max((max(row) for row in rows if row), default=0)
    # The read-only mode has no list of merged cells.
    with sheet._get_source() as source:
        for _, element in etree.iterparse(source, tag=("{*}row", "{*}mergeCell"), resolve_entities=False):
            if area := element.get("ref"):
                left, top, right, bottom = range_boundaries(area)
                covered = rows[top - 1 : bottom]
                if covered and left in covered[0]:
                    merged = dict.fromkeys(range(left, min(right, width) + 1), covered[0][left])
                    for row in filter(None, covered):
                        row |= merged
            element.clear()
    return rows


def _shown(cell: Any) -> str:
    """Return a cell's value, with the percent sign, currency sign or leading zeros of its format."""
    value = cell.value
    if isinstance(value, datetime):
        return value.isoformat(" ", "seconds").removesuffix(":00").removesuffix(" 00:00")
    if type(value) not in (int, float):
        return str(value)
    form = cell.number_format or ""
    if "%" in _LITERAL.sub("", form):
        return f"{value * 100:.12g}%"
    if set(form) == {"0"} and value == int(value):
        return f"{int(value):0{len(form)}}"
    sign = _CURRENCY.search(form)
    return f"{sign[0] if sign else ''}{value:.15g}"
