"""The files of a dataset, and the tables in them."""

import glob
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from fsspec.utils import glob_translate

from ragtide.datasets import limits
from ragtide.datasets.advice import choose
from ragtide.datasets.source import FORMATS, LINE, File, Record, Table, value_of
from ragtide.errors import BadInput
from ragtide.files import PathLike, file_hash, files_under, io_errors
from ragtide.language.encoding import Undecodable
from ragtide.records import digest
from ragtide.suite.reading import Read


def matching(dataset: PathLike, read: Read) -> dict[str, PathLike]:
    """Return the files of a folder or a glob by their relative paths, or else the one file that is named."""
    with io_errors(dataset):
        if dataset.is_file() or not (glob.has_magic(str(dataset)) or dataset.is_dir()):
            return {dataset.name: dataset}
        base = dataset
        while glob.has_magic(str(base)) and not base.is_dir():
            base = base.parent
    pattern = str(dataset).removeprefix(str(base)).replace("\\", "/").strip("/")
    wanted = re.compile(glob_translate(pattern or "**"))
    return {
        name: path
        for name, (path, _) in files_under(base).items()
        # Such names are those of hidden files, of Spark's markers and of Excel's locks.
        if wanted.match(name) and not re.search(r"(?:^|/)(?:\.|~\$|_[^/.]*$)", name) and path != read.qrels
    }


def dataset_files(dataset: PathLike, read: Read) -> tuple[dict[str, PathLike], list[str]]:
    """Return the files to read, and the names of a folder's other files."""
    found = matching(dataset, read)
    others = []
    if dataset not in found.values() and not glob.has_magic(dataset.name):
        others = [name for name in found if _suffix(name) not in (*FORMATS.names(), "log", "")]
    if len(others) == len(found):
        raise BadInput(f"{dataset}: there is no dataset file here. Check the path.")
    return {name: found[name] for name in sorted(found.keys() - others)}, others


def hash_of(dataset: PathLike, read: Read) -> str:
    files, _ = dataset_files(dataset, read)
    hashes = [(name, file_hash(path)) for name, path in files.items()]
    if dataset in files.values() and not read.qrels:
        return hashes[0][1]
    return digest(hashes, read.qrels and file_hash(read.qrels))


def _suffix(name: str) -> str:
    """Return the last suffix that is not gzip's, a number or a date, such as "jsonl" in "app.jsonl.2.gz"."""
    return str(["", *re.findall(r"\.(?!gz\b|gzip\b)([a-z]+)", Path(name).name.lower())][-1])


def tables(file: File) -> Iterator[Table]:
    """Yield the file's tables. Use up each one's frames before asking for the next."""
    with io_errors(file.path):
        limits.check_limit(file.path, file.path.stat().st_size, limits.BYTES, "bytes")
    if (suffix := _suffix(file.path.name)) not in FORMATS.names():
        is_braced = next(filter(None, map(str.strip, file.blocks())), "").startswith(("{", "["))
        suffix = "jsonl" if is_braced else "csv"
    reader = FORMATS.get(suffix)
    yield from reader(file) if reader else ()


def with_encoding(error: Undecodable) -> BadInput:
    what = str(error).removesuffix(" Save it as UTF-8.")
    choices = [{"read.encoding": error.likely}] if error.likely else []
    return choose(f"{what} Mend that line, or set read.encoding", *choices)


def record_of(cells: Mapping[str, object], table: Table) -> Record:
    """Return a frame's row with the values and the names that it has in the file."""
    names = table.renamed
    return {
        name: value_of(cell)
        for column, cell in cells.items()
        if cell is not None and column != LINE and (name := names.get(column, column)) is not None
    }


def read_records(path: PathLike, columns: Mapping[str, str]) -> Iterator[tuple[Table, int, Record]]:
    """Yield the numbered records of a small file of any format."""
    for table in tables(File(path, Read(), columns)):
        frames = list(table.frames)
        table.problems.raise_any()
        for cells in (cells for frame in frames for cells in frame.iter_rows(named=True)):
            yield table, cells[LINE], record_of(cells, table)
