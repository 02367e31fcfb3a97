"""What fastexcel does not tell of an xlsx file: its unpacked size, merged cells and number formats."""

import io
import re
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import cache
from xml.parsers import expat

from ragtide.datasets import limits
from ragtide.files import PathLike

Cell = tuple[int, int]
"""A cell is its row and column, counted from 0."""

_BUILT_IN = {"1": "0", "2": "0.00", "3": "#,##0", "4": "#,##0.00", "9": "0%", "10": "0.00%"}
_PLAIN_FORMAT = re.compile(r"([^#0?@]*?)(#,##)?(0+)(?:\.(0+))?([^#0?@]*)")


@dataclass
class Layout:
    merges: list[tuple[Cell, Cell]] = field(default_factory=list)
    formats: dict[Cell, str] = field(default_factory=dict)
    unsaved: set[Cell] = field(default_factory=set)
    """These cells hold formulas without a result, as programs other than Excel write them."""


def layouts(path: PathLike, content: bytes) -> dict[str, Layout]:
    """Return each sheet's layout. Refuse a workbook too large for memory, which would abort the process."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        limits.check_limit(
            path, sum(m.file_size for m in archive.infolist()), limits.BYTES, "bytes when unpacked"
        )
        book = _Book(path, archive)
        targets = {a["Id"]: a["Target"] for _, a in book.elements("xl/_rels/workbook.xml.rels") if "Id" in a}
        return {
            attributes["name"]: book.layout("xl/" + targets[link].removeprefix("/xl/"))
            for tag, attributes in book.elements("xl/workbook.xml")
            for key, link in attributes.items()
            if tag == "sheet" and key.endswith(":id")
        }


def shown(number: float, code: str | None) -> str:
    """Format a number as Excel shows it, for formats of padding, decimals, thousands, percent and a unit."""
    text = f"{number:.15g}"
    code = re.sub(r'\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].|["\\]', r"\1", (code or "").split(";")[0])
    if not (match := _PLAIN_FORMAT.fullmatch(code)) or match[5].startswith(","):
        return text if "e+" not in text else f"{number:.0f}"
    before, thousands, whole, decimals, after = match.groups("")
    value = abs(Decimal(text)) * (100 if "%" in after else 1)
    value = value.quantize(Decimal(10) ** -len(decimals), context=Context(400, ROUND_HALF_UP))
    width = len(whole) + bool(decimals) + len(decimals)
    return f"{'-' * (number < 0)}{before}{value:0{width}{',' * bool(thousands)}f}{after}".strip()


class _Book:
    def __init__(self, path: PathLike, archive: zipfile.ZipFile) -> None:
        self.path, self.archive = path, archive
        self.members = {name.lower(): name for name in archive.namelist()}
        self.lengths = self._lengths()
        self.codes = self._codes()

    def elements(self, member: str) -> list[tuple[str, dict[str, str]]]:
        found = []

        def start(tag: str, attributes: dict[str, str]) -> None:
            found.append((tag, attributes))
            limits.check_limit(self.path, len(found), 1_000_000, "styles or sheets")

        self._parse(member, start, None)
        return found

    def layout(self, member: str) -> Layout:
        layout, row, column, rows, columns, size = Layout(), -1, -1, 0, 0, 0
        cell: dict[str, str] = {}
        inside = ""

        def start(tag: str, attributes: dict[str, str]) -> None:
            nonlocal row, column, rows, columns, cell, inside
            inside = tag
            if tag == "row":
                row, column = int(attributes.get("r", row + 2)) - 1, -1
            elif tag == "c":
                cell = attributes
                row, column = _cell(cell["r"]) if "r" in cell else (row, column + 1)
            elif tag == "f" and cell.get("t", "n") == "n":
                layout.unsaved.add((row, column))
            elif tag in ("v", "is"):
                rows, columns = max(rows, row + 1), max(columns, column + 1)
                limits.check_limit(
                    self.path, rows * columns, limits.CELLS, "cells from A1 to a sheet's last value"
                )
                if cell.get("t", "n") == "n" and (code := self.codes.get(cell.get("s", "0"))):
                    layout.formats[row, column] = code
            elif tag == "mergeCell" and ":" in attributes["ref"]:
                first, last = attributes["ref"].split(":")
                layout.merges.append((_cell(first), _cell(last)))

        def text(data: str) -> None:
            nonlocal size
            if inside == "v" and data.strip():
                layout.unsaved.discard((row, column))
            # A text that repeats is stored once, and copied into every cell on reading.
            if inside == "v" and cell.get("t") == "s" and data.isdecimal() and int(data) < len(self.lengths):
                size += self.lengths[int(data)]
                limits.check_limit(self.path, size, limits.BYTES, "bytes when unpacked")

        self._parse(member, start, text)
        return layout

    def _lengths(self) -> list[int]:
        lengths: list[int] = []

        def start(tag: str, _: dict[str, str]) -> None:
            if tag == "si":
                lengths.append(0)

        def text(data: str) -> None:
            if lengths:
                lengths[-1] += len(data)
                limits.check_limit(self.path, lengths[-1], limits.CHARACTERS, "characters in one cell")

        self._parse("xl/sharedStrings.xml", start, text)
        return lengths

    def _codes(self) -> dict[str, str]:
        """Return the number format of each style that has one."""
        formats, codes, inside = dict(_BUILT_IN), list[str](), False
        for tag, attributes in self.elements("xl/styles.xml"):
            if tag == "numFmt" and not codes:
                formats[attributes["numFmtId"]] = attributes["formatCode"]
            elif tag in ("cellXfs", "cellStyleXfs"):
                inside = tag == "cellXfs"
            elif tag == "xf" and inside:
                codes.append(formats.get(attributes.get("numFmtId", "0"), ""))
        return {str(style): code for style, code in enumerate(codes) if code}

    def _parse(
        self, member: str, start: Callable[[str, dict[str, str]], None], text: Callable[[str], None] | None
    ) -> None:
        if member.lower() in self.members:
            parser = expat.ParserCreate()
            parser.buffer_text = True
            parser.StartElementHandler = lambda tag, attributes: start(tag.rpartition(":")[2], attributes)
            parser.CharacterDataHandler = text
            with self.archive.open(self.members[member.lower()]) as file:
                while block := file.read(2**24):
                    parser.Parse(block)


def _cell(name: str) -> Cell:
    letters = name.rstrip("0123456789")
    return int(name[len(letters) :]) - 1, _column(letters)


@cache
def _column(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(letters.upper()[::-1])) - 1
