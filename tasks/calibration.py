"""What a calibration adds to a run: reading people's labels, and comparing the scores with them."""

import math
from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa

from ragtide.datasets.index import DatasetIndex
from ragtide.datasets.jsonl import Problems
from ragtide.errors import BadInput
from ragtide.history.schemas import TABLES
from ragtide.history.store import rows
from ragtide.language.labels import plain_label
from ragtide.metrics.base import AnyMetric
from ragtide.metrics.dimensions import HumanMetric
from ragtide.metrics.judged.dimensions import PromptedMetric
from ragtide.metrics.stats.agreement import agreement
from ragtide.report.types import Summary
from ragtide.run.context import Run
from ragtide.tasks.stage import stage

_WORDS = {
    **dict.fromkeys(("true", "yes", "是"), 1.0),
    **dict.fromkeys(("false", "no", "否"), 0.0),
}
_SCORED = """
select item_id, question, reference, answers.text as answer, scores.status, value, parts, reason
from scores join items using (item_id) left join answers using (item_id) order by item_id
"""
_WORST = 10


class Labels(NamedTuple):
    values: dict[str, float]
    """These are the labels by item id, scaled from 0 to 1."""
    line: float
    """A label at or above this value counts as a yes."""


@stage
def labelled(run: Run, dataset: DatasetIndex) -> tuple[DatasetIndex, Labels]:
    """Return the dataset without the conversations that hold no label, and the labels."""
    (metric,), path = run.metrics, run.suite.dataset
    if isinstance(metric, HumanMetric):
        raise BadInput(f'"{metric.name}" is labelled by people, so it has no judge to calibrate.')
    given = {}
    for item_id, line, label in dataset.index.select("item_id", "line", "tag:label").iter_rows():
        if text := plain_label(label or "").strip():
            given[item_id] = line, text
    if not given:
        raise BadInput(f'{path}: no row has a "label". Add what people said of each row, from 0 to 1.')
    problems, words = Problems(path), _words(metric)
    low, high = own_range = _range(metric, [text for _, text in given.values()])
    labels = {}
    for item_id, (line, text) in given.items():
        if text in words:
            labels[item_id] = words[text]
        elif low <= _number(text) <= high:
            labels[item_id] = (_number(text) - low) / (high - low)
        else:
            problems.add(
                line, f'the label "{text}" is not from {low} to {high}, nor one of: {", ".join(words)}.'
            )
    problems.raise_any()
    index = dataset.index.filter(pl.col("item_id").is_in(list(labels)).any().over("conversation_id"))
    return replace(dataset, index=index), Labels(labels, 0.5 if own_range == (0, 1) else metric.threshold)


def measure_agreement(run: Run, summary: Summary, people: Labels) -> dict[str, Any]:
    (metric,), labels = run.metrics, people.values
    with run.attempt.store.connect(["scores", "items", "answers"], runs=[summary["run_id"]]) as connection:
        found: list[dict[str, Any]] = [
            row | {"label": labels[row["item_id"]]}
            for row in rows(connection, _SCORED)
            if row["item_id"] in labels
        ]
    counts = Counter(row.pop("status") for row in found)
    scored = [row for row in found if row["value"] is not None]
    for row in scored:
        row["value"] = metric.thresholded_value(row["value"], row.pop("parts"))
    given, values, questions = ([row[key] for row in scored] for key in ("label", "value", "question"))
    wrong = [
        row
        for row in scored
        if (round(row["label"], 9) >= people.line) != (round(row["value"], 9) >= metric.threshold)
    ]
    result = {
        **{
            key: dict(summary)[key]
            for key in ("run_id", "verdict", "calls", "cost", "store", "failures", "notices")
        },
        "metric": metric.name,
        "signature": str(metric.signature),
        "threshold": metric.threshold,
        "items": len(found),
        **{status: counts[status] for status in ("scored", "failed", "not_applicable")},
        **agreement(given, values, questions, (people.line, metric.threshold), run.suite.sample.seed),
        "disagreements": sorted(wrong, key=lambda row: -abs(row["label"] - row["value"]))[:_WORST],
    }
    accuracy = result["balanced_accuracy"]
    row = result | accuracy | {"balanced_accuracy": accuracy["value"], "dataset": run.suite.dataset.name}
    kept = pa.Table.from_pylist([row], TABLES["calibrations"])
    run.attempt.store.tables.create(f"calibrations/{summary['run_id']}.parquet", kept)
    return result


def _words(metric: AnyMetric) -> dict[str, float]:
    """Return the words that a label may be in place of a number, with their values."""
    good = float(metric.higher_is_better)
    # Whether a refusal passes depends on the question, so "pass" does not say what people saw.
    words = _WORDS | ({} if metric.name == "refusal" else {"pass": good, "fail": 1 - good})
    if isinstance(metric, PromptedMetric) and not metric.numeric:
        return words | {plain_label(label): value for label, value in metric.values.items()}
    return words


def _range(metric: AnyMetric, given: list[str]) -> tuple[int, int]:
    """Return the labels' range: an `llm_score` dimension's own if people used it, or else 0 to 1."""
    if isinstance(metric, PromptedMetric) and metric.numeric:
        low, *_, high = map(int, metric.values)
        numbers = [number for number in map(_number, given) if not math.isnan(number)]
        if numbers and (max(numbers) > 1 or min(numbers) >= low >= 1):
            return low, high
    return 0, 1


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
