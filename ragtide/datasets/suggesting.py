"""Working out, from a dataset's first rows, the settings that would load it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches

from ragtide.datasets.advice import Unclear, choose, nested
from ragtide.datasets.cells import structure
from ragtide.datasets.headers import meaning, plain
from ragtide.datasets.qrels import DOCUMENT, QUERY
from ragtide.datasets.source import Record
from ragtide.errors import BadInput
from ragtide.files import PathLike
from ragtide.suite.reading import Read


@dataclass(frozen=True)
class Sample:
    path: PathLike
    names: list[str]
    records: list[Record]
    columns: Mapping[str, str]
    read: Read

    def advised(self, error: BadInput, wrong: str | None = None) -> BadInput:
        """Add the settings that would load this dataset, as far as its first rows show them.

        `wrong` is a value in `[columns]` that finds nothing.
        """
        records = [{name: structure(cell) for name, cell in record.items()} for record in self.records]
        kept = {field: column for field, column in self.columns.items() if column != wrong}
        found: dict[str, str] = {}
        for record in records:
            found = nested(record) | found
        choice = {f"columns.{field}": column for field, column in (found | kept).items() if column != wrong}
        has_question = "columns.question" in choice or "question" in map(meaning, self.names)
        if not has_question and records:
            return self._without_question(error, records, choice)
        # A nested category, say, is not why the file was refused.
        causes = {"question", "reference", "answer", "contexts", "gold_ids"} | (
            {"time"} if self.read.since else set()
        )
        if not causes & (found.keys() - kept.keys()) and wrong is None:
            return error
        if wrong is not None and not found:
            fields = [field for field, column in self.columns.items() if column == wrong]
            near = get_close_matches(wrong, self.names, n=3, cutoff=0)
            return choose(f"{error} Name another", *({f"columns.{fields[0]}": name} for name in near))
        what = str(error).partition(", in the suite:")[0] + "." * isinstance(error, Unclear)
        return choose(f"{what}\nIts fields seem to be nested or listed. Say where they are", choice)

    def _without_question(self, error: BadInput, records: list[Record], choice: dict[str, str]) -> BadInput:
        plains, name = set(map(plain, self.names)), self.path.name.lower()
        if "qrels" in name or (plains & set(QUERY) and plains & set(DOCUMENT)):
            what = (
                "this file holds gold ids, not questions. Make the questions the dataset, and name this file"
            )
            return choose(f"{self.path}: {what}", {"read.qrels": str(self.path)})
        texts = {
            n: [r[n] for r in records if isinstance(r.get(n), str)] for n in self.names if not meaning(n)
        }
        asked = {name: sum(bool(re.search(r"[?？]\s*$", text)) for text in texts[name]) for name in texts}
        if "text" in plains and not any(asked.values()) and ("corpus" in name or "title" in plains):
            what = "this file holds documents, not questions. Make the questions the dataset, and search this"
            return choose(
                f"{self.path}: {what}", {"retriever.kind": "folder", "retriever.path": str(self.path)}
            )
        extra = {}
        with suppress(OSError, StopIteration):
            beside = [*self.path.parent.glob("*qrels*.*"), *self.path.parent.glob("qrels/test.*")]
            extra = (
                {"read.qrels": str(next(iter(beside)))} if "_id" in self.names and not self.read.qrels else {}
            )
        likely = sorted(
            filter(texts.get, texts), key=lambda name: (-asked[name], -sum(map(len, texts[name])))
        )
        likely = likely[: 1 if any(asked.values()) else 3]
        return choose(
            f"{error} Rename one, or name it", *({"columns.question": one} | choice | extra for one in likely)
        )
