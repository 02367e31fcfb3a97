"""What `questions write` is asked to do, checked before any call is made."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ragtide.datasets.dataset import Dataset
from ragtide.datasets.documents.cache import FolderCache
from ragtide.datasets.documents.folder import Folder
from ragtide.datasets.index import build_index
from ragtide.errors import BadInput
from ragtide.files import PathLike, as_typed, io_errors, resolve_path
from ragtide.history.store import Store
from ragtide.language.encoding import read_text
from ragtide.questions.writer import writer_model
from ragtide.suite.loading import is_suite_file, load_suite
from ragtide.suite.reading import Read
from ragtide.suite.settings import Price
from ragtide.suite.suite import Suite

_MOST_EXAMPLES = 200


@dataclass(frozen=True)
class WritingRequest:
    suite: Suite
    """Where only a folder was named, this is a suite that holds little else."""
    output: PathLike
    count: int
    model: str | None = None
    mix: Mapping[str, float] | None = None
    like: PathLike | None = None
    seed: int = 0
    force: bool = False
    dry: bool = False

    def check_output(self) -> None:
        output, documents = self.output, self.suite.documents_path
        if output.suffix.lower() != ".jsonl" or "*" in output.name:
            raise BadInput(f"{output}: questions are written as JSON Lines. Name a .jsonl file with -o.")
        # A suite's own dataset is never read as a document, wherever it stands.
        if output == documents or (output != self.suite.dataset and documents in output.parents):
            raise BadInput(f"{output}: the questions would be read as documents. Name another file with -o.")
        with io_errors(output):
            if isinstance(output, Path) and (output.is_dir() or not output.parent.is_dir()):
                raise BadInput(f"{output}: expected a file in a folder that exists. Name another with -o.")
            if output.exists() and not self.force:
                raise BadInput(f"{output} already exists. Name another file with -o, or pass --force.")

    def folder(self) -> Folder:
        suite, root = self.suite, self.suite.documents_path
        if root is None:
            raise BadInput(f'{suite.name}: the suite names no documents. Add documents = "FOLDER".')
        if isinstance(root, Path) and not root.exists():
            raise BadInput(f"{root}: there is no such folder or file. Name the documents, or a suite.")
        without = [suite.dataset, suite.store, *filter(None, [suite.read.qrels, self.like])]
        return Folder(root, without, FolderCache(root, Store(suite.store).work, self.dry))

    def examples(self) -> list[str]:
        """Return real questions from `like`: a dataset, or a text file with one on each line."""
        if self.like is None:
            return []
        with tempfile.TemporaryDirectory(prefix="ragtide-") as scratch:
            if self.like.suffix.lower() in (".txt", ".md"):
                with io_errors(self.like):
                    (copy := Path(scratch) / self.like.name).write_bytes(self.like.read_bytes())
                questions = read_text(copy).splitlines()
            else:
                dataset = build_index(Dataset(self.like, Path(scratch), {}, Read()))
                questions = [row["question"] for row in dataset.rows(dataset.index)]
        if not (found := list(dict.fromkeys(filter(None, map(str.strip, questions))))):
            raise BadInput(f"{self.like}: it holds no question. Put one on each line.")
        return found[:: len(found) // _MOST_EXAMPLES + 1]


def writing_suite(
    source: str, settings: Mapping[str, object], store: str | None, output: str | None, model: str | None
) -> Suite:
    """Return the suite that `source` names, or make one for a folder of documents."""
    if is_suite_file(path := as_typed(source)):
        return load_suite(path, settings, store)
    named = [name for name in ("generator", "judge") if any(key.startswith(f"{name}.") for key in settings)]
    models = {f"{name}.model": model for name in named if model}
    dataset = resolve_path(output or "questions.jsonl")
    # A suite must name a metric, though none is scored here.
    defaults = {"name": "questions", "documents": resolve_path(source), "metrics": ["mrr"]}
    return load_suite(dataset.with_suffix(".jsonl"), defaults | dict(settings) | models, store)


def with_price(suite: Suite, model: str | None, price: str) -> Suite:
    """Return the suite with a price, given as `INPUT,OUTPUT`, for the model that will write."""
    name = writer_model(suite, model).settings.model
    try:
        given, written = map(float, price.split(","))
        prices = suite.prices | {name: Price(input=given, output=written)}
    except ValueError:
        raise BadInput("--price: expected INPUT,OUTPUT for a million tokens, as in 0.4,1.6.") from None
    return suite.model_copy(update={"prices": prices})
