"""A suite's whole dataset with each question's state, outside any run."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ragtide.datasets.dataset import Dataset
from ragtide.datasets.documents.folder import Folder
from ragtide.datasets.editing import Editor
from ragtide.datasets.files import hash_of
from ragtide.datasets.index import DatasetIndex, build_index
from ragtide.errors import BadInput
from ragtide.history.store import Store
from ragtide.language.translation import stored
from ragtide.questions.states import Checked
from ragtide.records import Row
from ragtide.run.following import check_questions, state_row
from ragtide.suite.suite import Suite
from ragtide.systems.kb_state import folder_of


class QuestionSet(NamedTuple):
    dataset: DatasetIndex
    folder: Folder
    items: list[Row]
    """These are the dataset's rows, in its order, each with its `item_id` and its `line`."""
    checked: list[Checked]
    hash: str
    """This is the hash of the dataset's files from just before they were read."""

    def editor(self) -> Editor:
        return Editor(self.dataset.dataset, self.items, self.folder.source_hashes().__contains__)

    def as_json(self) -> list[Row]:
        """Return what `questions check --json` prints."""
        return [
            {"id": one.id, "state": one.state, "question": item["question"], "reference": item["reference"]}
            | {name: state_row(one)[name] for name in ("moves", "edits")}
            for item, one in zip(self.items, self.checked, strict=True)
        ]


@contextmanager
def checked_questions(suite: Suite) -> Iterator[QuestionSet]:
    """Yield the suite's questions, checked against its documents. The store is only read."""
    store, folder = Store(suite.store), _folder(suite)
    sources, files = folder.source_hashes(), hash_of(suite.dataset, suite.read)
    with tempfile.TemporaryDirectory(prefix="ragtide-") as scratch:
        dataset = build_index(
            Dataset(suite.dataset, Path(scratch), suite.columns, suite.read, is_source=sources.__contains__)
        )
        items = list(dataset.rows(dataset.index))
        yield QuestionSet(dataset, folder, items, check_questions(store, suite.name, folder, items), files)


def present_version(suite: Suite) -> tuple[str, str]:
    """Return the hash of the dataset and the version of the documents, without parsing either."""
    return hash_of(suite.dataset, suite.read), _folder(suite).version()


def _folder(suite: Suite) -> Folder:
    if not (folder := folder_of(suite, Store(suite.store).work, read_only=True)):
        raise BadInput(
            stored(
                '{suite}: the suite names no documents. Add documents = "FOLDER", with a copy of those '
                "that the system searches.",
                suite=suite.name,
            )
        )
    return folder
