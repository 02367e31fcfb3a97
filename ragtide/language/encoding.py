"""Text from the bytes of a user's file."""

import io
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import chardet

from ragtide.errors import BadInput
from ragtide.files import PathLike, io_errors

_LOOK_LIKE_ASCII = ("hz", "utf-7")
_HEAD, _SAMPLE = 2**16, 2**25
# str.splitlines would also break at U+2028 and at form feeds inside a text.
_LINE_END = re.compile(r"\r{0,2}\n|\r")


class TextFile:
    """A text file that can be read any number of times without being held in memory."""

    def __init__(self, path: PathLike) -> None:
        self._path = path
        with io_errors(path):
            self._local = path if isinstance(path, Path) else self._download()
            self._encoding = _encoding(self._local)

    def read(self) -> str:
        with self._opened() as file:
            return file.read()

    def lines(self) -> Iterator[str]:
        """Yield the lines without their line endings."""
        with self._opened() as file:
            for line in file:
                if "\r" in line:
                    *ended, rest = _LINE_END.split(line)
                    yield from [*ended, rest] if rest else ended
                else:
                    yield line.removesuffix("\n")

    @contextmanager
    def _opened(self) -> Iterator[io.TextIOWrapper]:
        try:
            with io_errors(self._path), self._local.open(encoding=self._encoding, newline="\n") as file:
                yield file
        except UnicodeError as error:
            raise BadInput(f"{self._path}: this is not readable as text. Save it as UTF-8.") from error

    def _download(self) -> Path:
        folder = tempfile.mkdtemp(prefix="ragtide-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        with self._path.open("rb") as remote, (copy := Path(folder, "copy")).open("wb") as local:
            shutil.copyfileobj(remote, local)
        return copy


def read_text(path: PathLike) -> str:
    return TextFile(path).read()


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        sample = bytearray(file.read(_HEAD))
        # UTF-16 has zero bytes, and cannot be cut at a line feed.
        if b"\0" not in sample and not sample.startswith((b"\xff\xfe", b"\xfe\xff")):
            sample += file.readline()
            # The first Chinese character may be on the last line, and English must not outweigh it.
            telling = (line for line in file if not line.isascii())
            if sample.isascii():
                sample = bytearray(next(telling, sample))
            while len(sample) < _SAMPLE and (line := next(telling, None)):
                sample += line
    found = chardet.detect(sample, max_bytes=len(sample) + 1, exclude_encodings=_LOOK_LIKE_ASCII)
    return found["encoding"] or "utf-8"
