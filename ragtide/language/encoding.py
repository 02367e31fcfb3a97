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
from ragtide.files import Place, reaching

_LOOK_LIKE_ASCII = ("hz", "utf-7")
_BLOCK = 2**22
# Not splitlines, which also breaks at U+2028 and form feeds inside a text.
_LINE_END = re.compile(r"\r{0,2}\n|\r")


class TextFile:
    """Can be gone through any number of times, without being held in memory."""

    def __init__(self, path: Place) -> None:
        self._path = path
        with reaching(path):
            self._local = path if isinstance(path, Path) else self._download()
            self._encoding = _encoding(self._local)

    def read(self) -> str:
        with self._opened() as file:
            return file.read()

    def lines(self) -> Iterator[str]:
        """Without their ends."""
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
            with reaching(self._path), self._local.open(encoding=self._encoding, newline="\n") as file:
                yield file
        except UnicodeError as error:
            raise BadInput(f"{self._path}: this is not readable as text. Save it as UTF-8.") from error

    def _download(self) -> Path:
        folder = tempfile.mkdtemp(prefix="ragtide-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        with self._path.open("rb") as remote, (copy := Path(folder, "copy")).open("wb") as local:
            shutil.copyfileobj(remote, local, _BLOCK)
        return copy


def read_text(path: Place) -> str:
    return TextFile(path).read()


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        sample = file.read(_BLOCK) + file.readline()
        # A large file's first Chinese character may be on its last line.
        while len(sample) < 4 * _BLOCK and (block := file.read(_BLOCK) + file.readline()):
            sample = sample if block.isascii() else block if sample.isascii() else sample + block
    found = chardet.detect(sample, max_bytes=len(sample) + 1, exclude_encodings=_LOOK_LIKE_ASCII)
    return found["encoding"] or "utf-8"
