"""Text from the bytes of a user's file."""

import codecs
import gzip
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress

from chardetng_py import EncodingDetector

from ragtide.errors import BadInput
from ragtide.files import PathLike, io_errors

BLOCK = 2**20
# Windows writes these supersets of the encodings that the detector names.
_CODECS = {"Big5": "cp950", "GBK": "gb18030", "Shift_JIS": "cp932", "EUC-KR": "cp949", "windows-874": "cp874"}
_LINE_END = re.compile(r"\r{1,2}\n|\r")


class Undecodable(BadInput):
    """A file is not text in its encoding. `likely` is the encoding to try instead, if any."""

    def __init__(self, message: str, likely: str = "") -> None:
        super().__init__(message)
        self.likely = likely


def byte_blocks(path: PathLike) -> Iterator[bytes]:
    """Yield a file's bytes, unpacked if they are gzipped. Nothing is copied to the disk."""
    with io_errors(path), path.open("rb") as file:
        is_packed = file.read(2) == b"\x1f\x8b"
        file.seek(0)
        source = gzip.GzipFile(fileobj=file) if is_packed else file
        try:
            while block := source.read(BLOCK):
                yield block
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise BadInput(f"{path}: this gzip file is damaged or cut short. Copy it again.") from error


class TextFile:
    """A text file that can be read any number of times without being held in memory."""

    def __init__(self, path: PathLike, encoding: str | None = None) -> None:
        self._path = path
        self.encoding = codecs.lookup(encoding or _encoding(path)).name

    def read(self) -> str:
        return "".join(self._decoded())

    def blocks(self) -> Iterator[str]:
        """Yield the text in large pieces of whole lines, each of which ends in a line feed."""
        held: list[str] = []
        for text in self._decoded():
            # A carriage return at the very end may belong to the next line feed.
            if end := text.rfind("\n") + 1 or text.rstrip("\r").rfind("\r") + 1:
                yield _with_line_feeds("".join([*held, text[:end]]))
                held.clear()
            held.append(text[end:])
        if rest := "".join(held):
            yield _with_line_feeds(rest + "\n")

    def lines(self) -> Iterator[str]:
        """Yield the lines without their endings. str.splitlines would also break at U+2028."""
        for block in self.blocks():
            yield from block.split("\n")[:-1]

    def _decoded(self) -> Iterator[str]:
        decoder, is_first = codecs.getincrementaldecoder(self.encoding)(), True
        try:
            for block in byte_blocks(self._path):
                text = decoder.decode(block)
                # UTF-16 without its mark has a zero byte in every line, where a stray one is harmless.
                if is_first and text.rstrip("\0").count("\0") > max(1, text.count("\n") - 2):
                    raise Undecodable(f"{self._path}, line 1: this is not {self.encoding} text.", "utf-16-le")
                yield text.removeprefix("\ufeff") if is_first else text
                is_first = False
            yield decoder.decode(b"", final=True)
        except UnicodeError as error:
            likely = {"cp950": "big5hkscs", "utf-8": _encoding(self._path)}.get(self.encoding, "utf-8")
            where = f"{self._path}, line {self._bad_line()}"
            raise Undecodable(
                f"{where}: this is not {self.encoding} text. Save it as UTF-8.",
                "" if likely == self.encoding else likely,
            ) from error

    def _bad_line(self) -> int:
        decoder, line = codecs.getincrementaldecoder(self.encoding)(), 1
        with suppress(UnicodeError):
            for block in byte_blocks(self._path):
                for piece in block.splitlines(keepends=True):
                    line += decoder.decode(piece).count("\n")
        return line


def read_text(path: PathLike) -> str:
    return TextFile(path).read()


def _with_line_feeds(text: str) -> str:
    if "\r" not in text:
        return text
    quick = text.replace("\r\n", "\n")
    return _LINE_END.sub("\n", text) if "\r" in quick else quick


def _encoding(path: PathLike) -> str:
    """Return the encoding that Firefox's detector finds in the whole file.

    The detector does not look for UTF-16. It calls all valid UTF-8 by that name, but is a hundred times
    slower to say so than a decoder is. It rules UTF-8 out at the first stray byte, and would garble every
    other accent, so a file with no more stray bytes than UTF-8 characters is UTF-8 and fails to decode.
    """
    if (marked := json.detect_encoding(next(byte_blocks(path), b""))) != "utf-8":
        return marked.removesuffix("-sig")
    with suppress(UnicodeError):
        for _ in codecs.iterdecode(byte_blocks(path), "utf-8"):
            pass
        return "utf-8"
    detector, sound, stray = EncodingDetector(), 0, 0
    for block in byte_blocks(path):
        detector.feed(block, last=False)
        text = block.decode(errors="ignore")
        sound += len(text) - len(text.encode("ascii", "ignore"))
        stray += len(block) - len(text.encode())
    if sound >= stray:
        return "utf-8"
    detector.feed(b"", last=True)
    found = detector.guess(tld=None, allow_utf8=True)
    return _CODECS.get(found, found)
