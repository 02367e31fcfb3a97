"""Whether a dataset's rows hold what the metrics and the generator need."""

import regex

from ragtide.datasets.index import DatasetIndex, read_rows
from ragtide.datasets.rows import DatasetRow
from ragtide.errors import BadInput, nearest
from ragtide.language.template import variables
from ragtide.metrics.base import AnyMetric, Need
from ragtide.metrics.columns import ColumnMetric
from ragtide.metrics.dimensions import reference_is_pattern
from ragtide.suite.continuous import USAGE_LIMITS
from ragtide.suite.settings import Generator
from ragtide.suite.suite import Suite

_MISSING: dict[Need, tuple[str, str]] = {
    "answer": ("an answer", "Fill in the column or add a [generator]"),
    "reference": ("a reference", "Add the column"),
    "contexts": ("contexts", "Add the column, a [retriever] or your own generator's `contexts` path"),
    "sources": ("contexts with sources", 'Write each context as {"text": ..., "source": ...}'),
    "gold_ids": ("gold_ids", "Add the column"),
    "reference_contexts": ("referenceContexts", "Add them"),
    "citations": ("citations", "Give contexts and cite them in the answers, as in [1]"),
    "evidence": ("evidence", "Add a column of the words that answer each question"),
}


class Inputs:
    """Checks a dataset's inputs. It keeps only which inputs occur together."""

    def __init__(self, suite: Suite, metrics: list[AnyMetric]) -> None:
        self._suite, self._metrics = suite, metrics
        self._retrieves, self._generates = suite.supplies("contexts"), suite.supplies("answer")
        own = (suite.dimensions[name] for name in suite.metrics if name in suite.dimensions)
        self._patterns = any(map(reference_is_pattern, own))
        self._kinds: dict[tuple[bool, ...], None] = {}
        self._problems: list[str] = []
        self._earlier_turns = self._has_latency = False

    def _add(self, line: int, row: DatasetRow) -> None:
        contexts = self._retrieves or row.contexts is not None
        # These are in the order of _MISSING.
        kind = (
            self._generates or bool(row.answer and row.answer.strip()),
            bool(row.references),
            contexts,
            self._retrieves or any(context.source is not None for context in row.contexts or ()),
            bool(row.gold_ids),
            "reference_contexts" in row.tags,
            contexts if self._generates else bool(row.citations),
            bool(row.evidence),
        )
        self._kinds[kind] = None
        self._has_latency |= row.latency is not None and row.answer is not None
        self._earlier_turns |= "assistant" in row.tags.get("history", "")
        for reference in row.references if self._patterns else ():
            try:
                regex.compile(reference)
            except regex.error as error:
                text = f"line {line}: the reference is not a valid regular expression: {error}. Mend it."
                self._problems.append(text)

    def check(self, dataset: DatasetIndex) -> None:
        """Refuse a metric, or a generator, whose input no row has. The first rows usually settle this."""
        needs_all = self._patterns or (self._suite.retrieves_and_generates and "history" in dataset.tags)
        for batch in dataset.index.iter_slices(500):
            for line, row in zip(batch["line"], read_rows(dataset.dataset, batch), strict=True):
                self._add(line, row)
            if not needs_all and not self._lacking():
                break
        problems = self._problems + self._lacking()
        for metric in (metric for metric in self._metrics if isinstance(metric, ColumnMetric)):
            if metric.column.casefold() not in {tag.strip() for tag in dataset.tags}:
                advice = nearest(metric.column, dataset.tags) if dataset.tags else "Add it."
                problems.append(f'no row has a "{metric.column}", which "{metric.name}" reads. {advice}')
        if problems:
            raise BadInput("\n".join(f"{self._suite.dataset}: {problem}" for problem in problems))

    def _lacking(self) -> list[str]:
        suite, metrics, problems = self._suite, self._metrics, []
        kinds = [dict(zip(_MISSING, kind, strict=True)) for kind in self._kinds]
        for metric in metrics:
            if lacking := min((metric.lacks(kind.__getitem__) for kind in kinds), key=len):
                what, advice = _MISSING[lacking[0]]
                some = " beside its other inputs" if any(kind[lacking[0]] for kind in kinds) else ""
                problems.append(
                    f'no row has {what}{some}, which "{metric.name}" needs. {advice}, or drop the metric.'
                )
        if suite.gate and not (suite.retriever or suite.generator or self._has_latency):
            problems += [
                f'gate.max: "{name}" measures the system, and the suite calls none. '
                "Add one or a `latency` column, or drop the limit."
                for name in suite.gate.max
                if name in USAGE_LIMITS and name not in suite.metrics
            ]
        if suite.retrieves_and_generates and self._earlier_turns:
            problems.append(
                'RetrieveAndGenerate cannot be told of a row\'s earlier turns. Use api = "converse".'
            )
        if isinstance(generator := suite.generator, Generator) and not suite.retrieves_and_generates:
            shown = generator.prompt is not None and "contexts" in variables(generator.prompt)
            if not any(kind["contexts"] for kind in kinds) and (shown or not generator.remote):
                problems.append(f"no row has contexts, which the generator needs. {_MISSING['contexts'][1]}.")
            if suite.retriever and generator.remote and generator.prompt is not None and not shown:
                problems.append("generator.prompt would never show the retrieved passages. Add ${contexts}.")
        return problems
