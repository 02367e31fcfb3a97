import tempfile
from pathlib import Path

from ragtide.datasets.dataset import Dataset
from ragtide.datasets.index import build_index, read_rows
from ragtide.suite.reading import Read


def rows_of(path, columns=None, read=None, **options):
    """A dataset's checked rows, without a run."""
    with tempfile.TemporaryDirectory() as scratch:
        dataset = Dataset(path, Path(scratch), columns or {}, Read(**read or {}), **options)
        return read_rows(dataset, build_index(dataset).index)
