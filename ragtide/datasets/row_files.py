"""JSON Lines and CSV files whose rows can be changed one by one, while every other byte stays."""

import codecs
import gzip
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ragtide.datasets import cells
from ragtide.datasets.formats.delimited import layout
from ragtide.datasets.jsonl import decode
from ragtide.datasets.source import File, Record
from ragtide.errors import BadInput
from ragtide.files import read_bytes

_LINE = re.compile(r"[^\r\n]*(?:\r{1,2}\n|\r|\n)|[^\r\n]+")
_BETWEEN = re.compile(r"[\s\ufeff]*[{:,]?\s*")


class Unwritable(BadInput):
    """A dataset cannot be changed without changing more than was asked for."""


class RowFile(ABC):
    """Rows are named by the line on which they start in the file as it was read."""

    columns: Sequence[str] | None = None
    """These are the only columns that a row can have, if the file has a header."""

    def __init__(self, file: File) -> None:
        self.path, self.original = file.path, read_bytes(file.path)
        self._is_packed = self.original.startswith(b"\x1f\x8b")
        content = gzip.decompress(self.original) if self._is_packed else self.original
        self._encoding = file.text.encoding.removesuffix("-sig")
        if self._encoding in ("utf-16", "utf-32"):
            self._encoding += "-le" if content.startswith(codecs.BOM_UTF16_LE) else "-be"
        text = content.decode(self._encoding, errors="replace")
        if text.encode(self._encoding, errors="replace") != content:
            raise Unwritable(f"{self.path}: writing it in {self._encoding} would change other rows.")
        self._mark = "\ufeff" * text.startswith("\ufeff")
        self._lines: list[str] = _LINE.findall(text.removeprefix("\ufeff"))
        first = self._lines[0] if self._lines else ""
        self._line_end = first[len(first.rstrip("\r\n")) :] or "\n"
        self._added: list[str] = []

    @abstractmethod
    def record(self, line: int) -> Record:
        """Return the row's values by column."""

    @abstractmethod
    def update(self, line: int, values: Mapping[str, Any]) -> None:
        """Give these columns of the row new values."""

    @abstractmethod
    def append(self, values: Mapping[str, Any]) -> None:
        """Add a row at the end."""

    def remove(self, line: int) -> None:
        self._lines[line - 1] = ""

    def content(self) -> bytes:
        text = "".join(self._lines)
        if self._added and text and not text.endswith(("\r", "\n")):
            text += self._line_end
        text += "".join(row + self._line_end for row in self._added)
        try:
            content = (self._mark + text).encode(self._encoding)
        except UnicodeEncodeError as error:
            raise Unwritable(f'{self.path}: {self._encoding} has no "{error.object[error.start]}".') from None
        return gzip.compress(content, mtime=0) if self._is_packed else content


class JsonLines(RowFile):
    def record(self, line: int) -> Record:
        text = self._lines[line - 1]
        return {name: decode(text, start)[0] for name, start, _ in _members(text)}

    def update(self, line: int, values: Mapping[str, Any]) -> None:
        text = self._lines[line - 1]
        members = list(_members(text))
        present, last = {name for name, _, _ in members}, members[-1][2]
        more = (
            f", {self._json(key)}: {self._json(new)}" for key, new in values.items() if key not in present
        )
        text = text[:last] + "".join(more) + text[last:]
        for name, start, end in reversed(members):
            if name in values:
                text = text[:start] + self._json(values[name]) + text[end:]
        self._lines[line - 1] = text

    def append(self, values: Mapping[str, Any]) -> None:
        self._added.append(self._json(values))

    def _json(self, value: object) -> str:
        return json.dumps(value, ensure_ascii=not self._encoding.startswith("utf"))


def _members(text: str) -> Iterator[tuple[str, int, int]]:
    """Yield each key of a line's object, with the start and the end of its value."""

    def skip(at: int) -> int:
        return match.end() if (match := _BETWEEN.match(text, at)) else at

    end = 0
    while text[skip(end)] != "}":
        name, end = decode(text, skip(end))
        start = skip(end)
        end = decode(text, start)[1]
        yield name, start, end


class Delimited(RowFile):
    def __init__(self, file: File) -> None:
        super().__init__(file)
        _, self._separator, header = layout(file, file.blocks())
        self._names = list(header.cells) if header else []
        self.columns = self._names
        self._cell = re.compile(rf' *+"(?:[^"]++|"")*+" *+|[^{re.escape(self._separator)}\r\n]*+')
        self._gather_rows()

    def _gather_rows(self) -> None:
        """Move the further lines of each row into its first, so that line numbers still name rows."""
        closed = rf'(?: *+"(?:[^"]++|"")*+" *+|(?! *+")[^{re.escape(self._separator)}\r\n]*+)'
        whole = re.compile(rf"\ufeff?{closed}(?:{re.escape(self._separator)}{closed})*+[\r\n]*")
        first, is_open = 0, False
        for at, line in enumerate(self._lines):
            if is_open:
                self._lines[first], self._lines[at] = self._lines[first] + line, ""
            else:
                first = at
            is_open = '"' in self._lines[first] and not whole.fullmatch(self._lines[first])

    def _split(self, line: int) -> tuple[list[str], str]:
        """Return the row's cells as they are written, and its line end."""
        text, found, at = self._lines[line - 1], [], 0
        while match := self._cell.match(text, at):
            found.append(match[0])
            at = match.end()
            if not text.startswith(self._separator, at):
                break
            at += 1
        return found, text[at:]

    def record(self, line: int) -> Record:
        written = map(str.strip, self._split(line)[0])
        texts = (cell[1:-1].replace('""', '"') if cell.startswith('"') else cell for cell in written)
        return {name: cells.structure(text) for name, text in zip(self._names, texts, strict=False)}

    def update(self, line: int, values: Mapping[str, Any]) -> None:
        found, line_end = self._split(line)
        for name, value in values.items():
            found[self._names.index(name)] = self._written(value)
        self._lines[line - 1] = self._separator.join(found) + line_end

    def append(self, values: Mapping[str, Any]) -> None:
        self._added.append(self._separator.join(self._written(values.get(name, "")) for name in self._names))

    def _written(self, value: object) -> str:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return '"' + text.replace('"', '""') + '"' if set(text) & {self._separator, *'"\r\n'} else text
