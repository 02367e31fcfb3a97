"""The `column` dimension: a score that the dataset already holds."""

import math
import unicodedata
from dataclasses import dataclass, replace

from ragtide.metrics.base import ComputedMetric, Vectors
from ragtide.metrics.dimensions import method_of
from ragtide.metrics.registry import DIMENSIONS, MetricContext
from ragtide.records import Case, Score, Signature
from ragtide.suite.dimensions import Column

_WORDS = {
    **dict.fromkeys(("true", "yes", "pass", "是"), 1.0),
    **dict.fromkeys(("false", "no", "fail", "否"), 0.0),
}


@dataclass(frozen=True, kw_only=True)
class ColumnMetric(ComputedMetric):
    column: str
    range: tuple[float, float]

    def score(self, case: Case, vectors: Vectors) -> Score:
        cells = {name.strip().casefold(): text for name, text in case.tags.items()}
        if not (text := unicodedata.normalize("NFKC", cells.get(self.column.casefold(), "")).strip()):
            return Score(status="not_applicable", reason=f'The item has no "{self.column}".')
        if text.casefold() in _WORDS:
            return self.scored(_WORDS[text.casefold()])
        (low, high), number = self.range, _number(text)
        if not low <= number <= high:
            return Score(
                status="failed",
                reason=f'"{self.column}" is "{text[:80]}", not a number from {low:g} to {high:g}.',
            )
        return replace(self.scored((number - low) / (high - low)), raw=number)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _define(name: str, definition: Column, _: MetricContext) -> ColumnMetric:
    low, high = definition.range
    return ColumnMetric(
        name=name,
        needs=[[]],
        threshold=0.5
        if definition.threshold is None
        else round((definition.threshold - low) / (high - low), 9),
        higher_is_better=definition.higher_is_better,
        signature=Signature(name, method_of(definition)),
        column=definition.column.strip(),
        range=definition.range,
    )


DIMENSIONS.add("column", _define)
