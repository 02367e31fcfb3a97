"""The `Suite` class, which holds all the sections."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from ragtide.files import PathLike
from ragtide.language.translation import Language
from ragtide.suite.continuous import Gate, Notify, Schedule
from ragtide.suite.dimensions import Dimensions, PythonMetric
from ragtide.suite.literals import hidden
from ragtide.suite.reading import Columns, Read
from ragtide.suite.settings import (
    OPERATIONAL,
    Dask,
    EmbedderSettings,
    Generator,
    JudgeSettings,
    Location,
    Names,
    Price,
    Sample,
    Section,
)
from ragtide.suite.sweep import SweepSection
from ragtide.suite.systems import (
    AnyGenerator,
    AnyRetriever,
    BedrockRetriever,
    FolderRetriever,
    OwnGenerator,
    PythonGenerator,
)


class Suite(Section):
    name: Annotated[str, Field(min_length=1)]
    dataset: Location
    store: Location
    metrics: Annotated[Names, Field(min_length=1), AfterValidator(lambda names: list(dict.fromkeys(names)))]
    documents: Location | None = None
    """This is a copy of the documents that a remote system searches, to check the questions against."""
    read: Read = Read()
    columns: Columns = Field(default_factory=dict)
    sample: Sample = Sample()
    retriever: AnyRetriever | None = None
    generator: AnyGenerator | None = None
    judge: JudgeSettings | None = None
    embedder: EmbedderSettings = EmbedderSettings()
    dimensions: Dimensions = Field(default_factory=dict)
    prices: dict[str, Price] = Field(default_factory=dict)
    budget: Annotated[float, Field(gt=0)] | None = None
    note: str | None = None
    language: Language | None = None
    """The report is in this language, or else in that of most of the questions."""
    gate: Gate | None = None
    schedule: Schedule | None = None
    dask: Dask | None = None
    sweep: SweepSection | None = Field(default=None, exclude=True)
    # This is never stored, because a webhook's URL is often its password.
    notify: Notify | None = Field(default=None, exclude=True)

    @property
    def generator_retrieves(self) -> bool:
        """Return whether one call gives both the answer and its contexts."""
        own = self.generator
        # A function that is given in a Python call needs no path: its result shows whether it has contexts.
        is_given = isinstance(own, PythonGenerator) and callable(own.function) and not self.retriever
        return is_given or (isinstance(own, OwnGenerator) and own.contexts is not None)

    @property
    def documents_path(self) -> PathLike | None:
        return self.retriever.path if isinstance(self.retriever, FolderRetriever) else self.documents

    @property
    def own_metrics(self) -> list[PythonMetric]:
        used = (self.dimensions.get(name) for name in self.metrics)
        return [definition for definition in used if isinstance(definition, PythonMetric)]

    @property
    def own_code(self) -> list[object]:
        """Return the sections that may name a user's function."""
        return [self.retriever, self.generator, *self.own_metrics]

    def supplies(self, need: str) -> bool:
        """Return whether the system makes this input of a metric, so that the dataset need not hold it."""
        retrieves = self.retriever is not None or self.generator_retrieves
        return (
            self.generator is not None if need == "answer" else retrieves and need in ("contexts", "sources")
        )

    @property
    def retrieves_and_generates(self) -> bool:
        return isinstance(self.generator, Generator) and self.generator.api == "retrieve_and_generate"

    @model_validator(mode="after")
    def _one_source_of_contexts(self) -> Self:
        if self.generator_retrieves and self.retriever:
            raise ValueError("both [retriever] and generator.contexts give the contexts. Remove one.")
        if self.documents and isinstance(self.retriever, FolderRetriever):
            raise ValueError("documents: retriever.path already names them. Remove this setting.")
        if self.retrieves_and_generates and (
            not isinstance(self.retriever, BedrockRetriever) or self.retriever.managed
        ):
            raise ValueError('generator.api needs a [retriever] with kind = "bedrock" that is not managed.')
        return self

    def public_settings(self) -> dict[str, Any]:
        """Return the settings as they are stored and shown."""
        return hidden(self.model_dump(mode="json"))

    def results_settings(self) -> dict[str, Any]:
        """Return the settings that decide a run's results. A system's `version` is checked separately."""
        # A judge's address and max_tokens may be corrected after a stop. Judgments have their own keys.
        judge = {*OPERATIONAL, "base_url", "headers", "max_tokens"}
        endpoints = {
            "generator": {*OPERATIONAL, "version"},
            "embedder": OPERATIONAL,
            "retriever": {*OPERATIONAL, "version"},
            "judge": judge,
        }
        dimensions = {
            "__all__": {"judge": judge, "description": True, "max_concurrency": True, "timeout": True}
        }
        ignored = dict.fromkeys(
            ("store", "dataset", "prices", "budget", "note", "language", "gate", "schedule", "dask"), True
        )
        # A run that was stopped before there was a [read] keeps its fingerprint.
        ignored |= {"read": True} if self.read == Read() else {}
        ignored |= {} if self.documents else {"documents": True}
        exclude: dict[str, Any] = {**ignored, **endpoints, "dimensions": dimensions}
        return self.model_dump(mode="json", exclude=exclude)
