"""A whole suite."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field, field_validator

from ragtide.errors import nearest
from ragtide.suite.dimensions import Dimension, Name
from ragtide.suite.settings import (
    Embedder,
    Generator,
    Judge,
    Location,
    Names,
    Price,
    Retriever,
    Sample,
    Section,
)

ROW_FIELDS = (
    "id",
    "question",
    "reference",
    "answer",
    "contexts",
    "gold_ids",
    "category",
    "answerable",
    "conversation_id",
)
OPERATIONAL = {"max_concurrency", "timeout", "api_key_env"}
"""Settings that change how a run goes but none of its results, so a stopped run resumes across them."""


class Suite(Section):
    name: Annotated[str, Field(min_length=1)]
    dataset: Location
    store: Location
    metrics: Annotated[Names, Field(min_length=1), AfterValidator(lambda names: list(dict.fromkeys(names)))]
    columns: dict[str, str] = Field(default_factory=dict)
    sample: Sample = Sample()
    retriever: Retriever | None = None
    generator: Generator | None = None
    judge: Judge | None = None
    embedder: Embedder = Embedder()
    dimensions: dict[Name, Dimension] = Field(default_factory=dict)
    prices: dict[str, Price] = Field(default_factory=dict)
    budget: Annotated[float, Field(gt=0)] | None = None

    @field_validator("columns")
    @classmethod
    def _columns(cls, columns: dict[str, str]) -> dict[str, str]:
        if unknown := [key for key in columns if key not in ROW_FIELDS]:
            raise ValueError(f'unknown key "{unknown[0]}". {nearest(unknown[0], ROW_FIELDS)}')
        return columns

    def results_settings(self) -> dict[str, Any]:
        """The settings that decide a run's results."""
        # A judge's address and room are corrected after a stop, and its verdicts are keyed on their own.
        judge = {*OPERATIONAL, "base_url", "max_tokens"}
        endpoints = {"generator": OPERATIONAL, "embedder": OPERATIONAL, "judge": judge}
        dimensions = {"__all__": {"judge": judge, "description": True}}
        ignored = dict.fromkeys(("store", "dataset", "prices", "budget"), True)
        exclude: dict[str, Any] = {**ignored, **endpoints, "dimensions": dimensions}
        return self.model_dump(mode="json", exclude=exclude)
