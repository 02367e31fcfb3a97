"""The sheet of a workbook that holds the questions, with its cells as they are shown."""

import re
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any, Literal
from xml.parsers.expat import ExpatError

import fastexcel

from ragtide.datasets.source import FailedFormula, Source
from ragtide.datasets.table import find_header, read_table
from ragtide.datasets.xlsx import Layout, layouts, shown
from ragtide.errors import BadInput
from ragtide.files import PathLike, read_bytes

_INEXACT = re.compile(r"-?(?:0|\d+\.\d+)")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:\.\d+)?")
_UNREADABLE = (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, ExpatError, EOFError)


def read_excel(path: PathLike, columns: Mapping[str, str]) -> Source:
    content = read_bytes(path)
    try:
        known = layouts(path, content) if content.startswith(b"PK") else {}
        book = fastexcel.read_excel(content)
        sheets = {name: _rows(book, name, known.get(name, Layout())) for name in book.sheet_names}
    except (*_UNREADABLE, KeyError, ValueError, RuntimeError) as error:
        raise BadInput(
            f"{path}: this is not readable as an Excel workbook. Save it again as .xlsx, without a password."
        ) from error
    headers = {name: header for name, rows in sheets.items() if (header := find_header(rows, columns))}
    if not headers:
        return Source([], [])
    asking = [name for name, h in headers.items() if h.fields and sheets[name][-1][0] > h.number]
    if len(asking) > 1:
        names = ", ".join(f'"{name}"' for name in asking)
        raise BadInput(f"{path}: the sheets {names} all hold questions. Keep one, or join them into one.")
    name = asking[0] if asking else max(headers, key=lambda name: (headers[name].fields, len(sheets[name])))
    others = ", ".join(f'"{other}"' for other in sheets if other != name and sheets[other])
    rows = sheets[name]
    remarks = [f'the questions are on the sheet "{name}", leaving out {others}'] if others else []
    return read_table(path, lambda: rows, headers[name], remarks)


def _rows(book: fastexcel.ExcelReader, name: str, layout: Layout) -> list[tuple[int, tuple[str, ...]]]:
    def load(kind: Literal["string", "float", "datetime"]) -> fastexcel.ExcelSheet:
        return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind)

    sheet = load("string")
    batch, errors = sheet.to_arrow_with_errors()
    places = {column.absolute_index: place for place, column in enumerate(sheet.selected_columns)}
    grid = [[_text(cell) for cell in column.to_pylist()] for column in batch.columns]
    read: dict[str, Any] = {}

    def value(kind: Literal["float", "datetime"], row: int, place: int) -> Any:
        if kind not in read:
            read[kind] = load(kind).to_arrow()
        cell = read[kind].column(place)[row]
        return cell.as_py() if kind == "float" else cell.is_valid

    for column, place in places.items():
        for row, text in enumerate(cells := grid[place]):
            code = layout.formats.get((row, column))
            # Only cells that are not text can be read as a date: a typed "1.10" stays.
            if _MOMENT.fullmatch(text):
                cells[row] = _moment(text) if value("datetime", row, place) else text
            elif code or (_INEXACT.fullmatch(text) and value("datetime", row, place)):
                # As text, fastexcel keeps only nine decimals.
                number = value("float", row, place)
                cells[row] = text if number is None else shown(number, code)
    for error in errors.errors if errors else ():
        row, place = error.offset_position
        grid[place][row] = FailedFormula("#ERROR")
    for row, column in layout.unsaved:
        if column in places and row < batch.num_rows:
            grid[places[column]][row] = FailedFormula("#ERROR")
    used = [any(cells) for cells in zip(*grid, strict=True)]
    for (top, column), (bottom, _) in layout.merges:
        # A category or a session id is often merged down its rows.
        for row in range(top + 1, min(bottom + 1, len(used)) if column in places else 0):
            grid[places[column]][row] = grid[places[column]][top]
    return [(row + 1, cells) for row, cells in enumerate(zip(*grid, strict=True)) if used[row]]


def _text(cell: str | None) -> str:
    return (cell or "").replace("_x000D_", "\r").replace("\r\n", "\n").replace("\r", "\n").strip()


def _moment(text: str) -> str:
    if text.startswith("1899-12-3"):
        return text[11:].removesuffix(":00")
    return text[:10] if text.endswith(" 00:00:00") else text.removesuffix(":00")
