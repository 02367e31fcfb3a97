"""The settings that a page may change. No other setting can be reached from the form."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

from ragtide.language.translation import stored, tr
from ragtide.suite.settings import Generator
from ragtide.suite.suite import Suite
from ragtide.suite.systems import BedrockRetriever, FolderRetriever

LONGEST = 4000


class Field(NamedTuple):
    key: str
    label: str
    help: str
    kind: Literal["whole", "number", "size", "choice", "line", "text"] = "line"
    limits: tuple[float, float] = (0, 1e9)
    options: tuple[str, ...] = ()
    applies: Callable[[Suite], bool] = lambda _: True

    def own(self, suite: Suite) -> str:
        """Return the suite's value as the form shows it."""
        value: object = suite
        for name in self.key.split("."):
            value = value.get(name) if isinstance(value, dict) else getattr(value, name, None)
        return "" if value is None else str(value).removesuffix(".0" * isinstance(value, float))

    def read(self, text: str) -> object:
        """Return the value, or raise ValueError with what to tell the user."""
        if self.kind == "size" and text == "all":
            return text
        if self.kind in ("whole", "number", "size"):
            return self._number(text)
        if self.options and text not in self.options:
            raise ValueError(tr("Choose one from the list."))
        if len(text) > LONGEST:
            raise ValueError(tr("Shorten this to {most:,} characters.", most=LONGEST))
        if "${env:" in text:
            raise ValueError(tr("A page cannot use environment variables."))
        return text

    def _number(self, text: str) -> float:
        low, high = self.limits
        try:
            number = float(text) if self.kind == "number" else int(text)
        except ValueError:
            number = math.nan
        if low <= number <= high:
            return number
        ends = {"low": f"{low:,}", "high": f"{high:,}"}
        if self.kind == "number":
            raise ValueError(tr("Enter a number from {low} to {high}.", **ends))
        raise ValueError(tr("Enter a whole number from {low} to {high}.", **ends))


def _cuts_documents(suite: Suite) -> bool:
    return isinstance(suite.retriever, FolderRetriever)


def has_chat_generator(suite: Suite) -> bool:
    return isinstance(suite.generator, Generator)


_SEARCH = stored("Keyword search matches words, semantic search matches meaning, and hybrid does both.")
_COLUMN = stored("The column's name. Leave it empty to have it recognised.")
_PRICE = stored("Per million tokens. Leave both empty to use the suites' prices.")
READING = (
    Field("columns.question", stored("Column of questions"), _COLUMN),
    Field("columns.reference", stored("Column of reference answers"), _COLUMN),
    Field("columns.answer", stored("Column of the system's answers"), _COLUMN),
    Field("columns.contexts", stored("Column of retrieved passages"), _COLUMN),
    Field("columns.gold_ids", stored("Column of the right documents' ids"), _COLUMN),
    Field("read.sheet", stored("Sheet"), stored("By default, every sheet that has questions is read.")),
    Field("read.encoding", stored("Text encoding"), stored("Such as cp950 or gb18030, if it is misread.")),
    Field("read.rows", stored("Path to the rows"), stored("In a JSON document, such as data[].items[].")),
)
RETRIEVAL = (
    Field(
        "retriever.top_k",
        stored("Passages to retrieve"),
        stored("Each question gets at most this many."),
        "whole",
        (1, 100),
        applies=lambda suite: suite.retriever is not None,
    ),
    Field(
        "retriever.search",
        stored("Kind of search"),
        _SEARCH,
        "choice",
        options=("keyword", "semantic", "hybrid"),
        applies=_cuts_documents,
    ),
    Field(
        "retriever.search",
        stored("Kind of search"),
        _SEARCH,
        "choice",
        options=("semantic", "hybrid"),
        applies=lambda suite: isinstance(suite.retriever, BedrockRetriever),
    ),
    Field(
        "retriever.chunk_size",
        stored("Chunk size"),
        stored("Documents are cut into passages of at most this many characters."),
        "whole",
        (20, 1_000_000),
        applies=_cuts_documents,
    ),
    Field(
        "retriever.chunk_overlap",
        stored("Chunk overlap"),
        stored("Neighbouring passages share this many characters. It must be below the chunk size."),
        "whole",
        (0, 1_000_000),
        applies=_cuts_documents,
    ),
)
GENERATION = (
    Field(
        "generator.temperature",
        stored("Temperature"),
        stored("The higher it is, the more the answers vary."),
        "number",
        (0, 2),
    ),
    Field(
        "generator.top_p",
        stored("Top P"),
        stored("The lower it is, the more the model keeps to its likeliest words."),
        "number",
        (0.001, 1),
    ),
    Field(
        "generator.max_tokens",
        stored("Longest answer"),
        stored("An answer is cut off after this many tokens."),
        "whole",
        (1, 1_000_000),
    ),
    Field(
        "generator.prompt",
        stored("Generator's prompt"),
        stored("Write ${question} and ${contexts} where the question and the passages go."),
        "text",
    ),
)
BUDGET = Field(
    "budget",
    stored("Budget"),
    stored("The run stops before it would spend more, in the currency of your prices."),
    "number",
    (0.0001, 1_000_000),
)
SAMPLE = Field(
    "sample.size",
    stored("Sample size"),
    stored('This many conversations are drawn. Write "all" for every one.'),
    "size",
    (1, 10_000_000),
)
NOTE = Field("note", stored("Note on this run"), stored("What was changed. It is kept with the run."))
NAME = Field("name", stored("Name of the suite"), stored("Runs of the same name are compared over time."))


def price_fields(section: str) -> tuple[Field, Field]:
    return (
        Field(f"{section}.input_price", stored("Price of input"), _PRICE, "number", (0, 1_000_000)),
        Field(f"{section}.output_price", stored("Price of output"), _PRICE, "number", (0, 1_000_000)),
    )
