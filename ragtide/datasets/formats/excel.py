"""The sheets of a workbook that hold questions, with their cells as they are shown."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any, Literal

from ragtide.datasets import limits
from ragtide.datasets.advice import choose
from ragtide.datasets.grid import Cells, body, find_header, frames_of, grid_table
from ragtide.datasets.jsonl import Problems
from ragtide.datasets.source import FAILED_FORMULA, FORMATS, File, Table
from ragtide.errors import BadInput

Grid = list[list[str]]
_KINDS: tuple[Literal["string", "float", "datetime"], ...] = ("string", "float", "datetime")
_PLAIN_FORMAT = re.compile(r"([^#0?@]*?)(#,##)?(0+)(?:\.(0+))?([^#0?@]*)")
_CONTROL = re.compile(r"_x(00[01][0-9A-F])_")
_MARKS = re.compile(rb"""<(?:\w+:)?(?:f[ >/]|mergeCell\s+ref=["'](\w+:\w+))""")


def read_excel(file: File) -> Iterator[Table]:
    sheets = {name: _rows(grid) for name, grid in _grids(file).items()}
    headers = {name: header for name, rows in sheets.items() if (header := find_header(rows, file.columns))}
    chosen = [name for name, h in headers.items() if h.fields and sheets[name][-1].number > h.number]
    if wanted := file.read.sheet:
        options = ({"read.sheet": name} for name in chosen or headers)
        if not (chosen := [name for name in headers if name.strip().casefold() == wanted.strip().casefold()]):
            raise choose(f'{file.path}: no sheet "{wanted}" has any rows. Name another', *options)
    chosen = chosen or sorted(headers, key=lambda name: (-headers[name].fields, -len(sheets[name])))[:1]
    if len(headers) > 1 and not wanted:
        read, others = (
            [f'"{name}"' for name in headers if (name in chosen) == side] for side in (True, False)
        )
        remark = f"the questions are on the sheet{'s' * (len(read) > 1)} {', '.join(read)}"
        file.remarks.append(remark + (f", leaving out {', '.join(others)}" if others else ""))
    for name in chosen:
        header, sheet = headers[name], name if len(chosen) > 1 else None
        frames = frames_of(body(file, sheets[name], header), len(header.cells))
        problems = Problems(f'{file.path}, sheet "{name}"' if sheet else file.path, "row")
        table = grid_table(file, header, frames, problems)
        table.sheet = sheet
        yield table


def _rows(grid: Grid) -> list[Cells]:
    width = max(map(len, grid), default=0)
    return [
        Cells(place + 1, cells + [""] * (width - len(cells)), not any(grid[place - 1]))
        for place, cells in enumerate(grid)
        if any(cells)
    ]


def _grids(file: File) -> dict[str, Grid]:
    content = bytes(file.content())
    # openpyxl reads neither .xls nor strict OOXML, and trips over the styles that some programs write.
    for reader in (_formatted, _bare):
        try:
            with warnings.catch_warnings(action="ignore"):
                if grids := reader(file, content):
                    return grids
        except BadInput:
            raise
        except Exception:  # A damaged workbook can raise nearly anything.
            continue
    raise BadInput(
        f"{file.path}: this is not readable as an Excel workbook. Save it again as .xlsx, without a password."
    )


def _formatted(file: File, content: bytes) -> dict[str, Grid]:
    from openpyxl import load_workbook
    from openpyxl.utils import range_boundaries

    size = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist())
    limits.check_limit(file.path, size, limits.BYTES, "bytes when unpacked")
    grids, size, formulas = dict[str, Grid](), 0, None
    for sheet in load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets:
        # Some programs state a wrong size for the sheet, which would cut it short.
        sheet.reset_dimensions()
        grid, width, blanks = grids.setdefault(sheet.title, []), 0, set()
        for row, cells in enumerate(sheet.iter_rows()):
            grid.append(texts := [_cell(cell) for cell in cells])
            blanks |= {(row, at) for at, c in enumerate(cells) if c.value is None and c.data_type != "n"}
            while texts and not texts[-1]:
                texts.pop()
            # A text that repeats is stored once, so the archive's own figure can be far too low.
            size, width = size + sum(map(len, texts)), max(width, len(texts))
            limits.check_limit(file.path, size, limits.BYTES, "bytes when unpacked")
            limits.check_limit(file.path, len(grid) * width * bool(texts), limits.CELLS, "cells in a sheet")
        # In its streaming mode, openpyxl does not tell of merged cells.
        marks = set(_MARKS.findall(sheet._get_source().read()))
        if b"" in marks:
            formulas = formulas or load_workbook(io.BytesIO(content), read_only=True)
            formulas[sheet.title].reset_dimensions()
            for cell in (
                c for cells in formulas[sheet.title].iter_rows() for c in cells if c.data_type == "f"
            ):
                texts, at = grid[cell.row - 1], cell.column - 1
                if not any(texts[at : at + 1]) and (cell.row - 1, at) not in blanks:
                    _put(texts, at, FAILED_FORMULA)
        # A category or a session id is often merged down its rows.
        for left, top, _, bottom in (range_boundaries(mark.decode()) for mark in marks if mark):
            for texts in filter(any, grid[top:bottom]):
                _put(texts, left - 1, "".join(grid[top - 1][left - 1 : left]))
    return grids


def _put(texts: list[str], place: int, text: str) -> None:
    texts += [""] * (place + 1 - len(texts))
    texts[place] = text


def _bare(file: File, content: bytes) -> dict[str, Grid]:
    import fastexcel

    book, grids = fastexcel.read_excel(content), {}
    for name in book.sheet_names:
        texts, numbers, moments = (
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind) for kind in _KINDS
        )
        batch, errors = texts.to_arrow_with_errors()
        views = (
            map(dict.values, view.to_pylist()) for view in (batch, numbers.to_arrow(), moments.to_arrow())
        )
        grids[name] = [list(map(_bare_cell, *row)) for row in zip(*views, strict=True)]
        for error in errors.errors if errors else ():
            grids[name][error.offset_position[0]][error.offset_position[1]] = FAILED_FORMULA
    if content.startswith(b"PK"):
        file.remarks.append("its number formats and merged cells could not be read")
    return grids


def _bare_cell(text: str | None, number: float | None, moment: datetime.datetime | None) -> str:
    """Only a cell that is not text can be read as a moment, so a typed "1.10" stays."""
    if text and moment and re.fullmatch(r"\d{4}-\d\d-\d\d .*", text):
        return _text(moment.time() if text.startswith("1899") else moment)
    # As text, fastexcel keeps only nine decimals.
    return _text(number if text and moment and re.fullmatch(r"-?[\d.]+", text) else text)


def _cell(cell: Any) -> str:
    if cell.data_type == "e":
        return FAILED_FORMULA
    # The built-in formats from 11 up depend on the reader's locale.
    is_formatted = type(cell.value) in (int, float) and not 10 < cell.style_array.numFmtId < 50
    return _text(cell.value, cell.number_format if is_formatted else "")


def _text(value: object, code: str = "") -> str:
    if value is None or isinstance(value, str):
        text = _CONTROL.sub(lambda escape: chr(int(escape[1], 16)), value or "")
        return text.replace("\r\n", "\n").replace("\r", "\n").strip()
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return _number(value, code)
    return str(value).removesuffix(" 00:00:00").removesuffix(":00")


def _number(number: float, code: str) -> str:
    """Format a number as Excel shows it, for formats of padding, decimals, thousands, percent and a unit."""
    text = f"{number:.15g}"
    code = re.sub(r'\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].|["\\]', r"\1", code.split(";")[0])
    if not (match := _PLAIN_FORMAT.fullmatch(code)) or match[5].startswith(","):
        return text if "e+" not in text else f"{number:.0f}"
    before, thousands, whole, decimals, after = match.groups("")
    value = abs(Decimal(text)) * (100 if "%" in after else 1)
    value = value.quantize(Decimal(10) ** -len(decimals), context=Context(400, ROUND_HALF_UP))
    width = len(whole) + bool(decimals) + len(decimals)
    return f"{'-' * (number < 0)}{before}{value:0{width}{',' * bool(thousands)}f}{after}".strip()


for _suffix in ("xlsx", "xlsm", "xls"):
    FORMATS.add(_suffix, read_excel)
