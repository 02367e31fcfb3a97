"""Scores that Bedrock gave, taken from a job's output in place of judging."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

from ragtide.bedrock_jobs.output import BUILT_IN, Result, custom_name, read_results
from ragtide.errors import BadInput
from ragtide.files import PathLike, files_under, read_bytes
from ragtide.metrics.base import AnyMetric, ComputedMetric
from ragtide.metrics.judged.dimensions import rescaled
from ragtide.metrics.judged.rubric import read_rubric
from ragtide.metrics.registry import is_reserved
from ragtide.records import Row, Score, Signature, digest
from ragtide.run.context import Run
from ragtide.run.shards import Shard
from ragtide.tasks.judge import Judged
from ragtide.tasks.sample import Sampled
from ragtide.tasks.stage import stage


@dataclass(frozen=True, kw_only=True)
class Imported(ComputedMetric):
    theirs: str
    span: tuple[float, float] | None
    """These are the lowest and highest possible results, if they are known."""

    def copied(self, result: Result | None) -> Score:
        if result is None:
            return Score(status="failed", reason="Bedrock's output has no result for this item.")
        value, reason, _ = result
        # In ragtide's own output, only a null with these words marks a failure.
        if value is None and re.match(r"The judge gave no verdict|\w+ failed:", reason or ""):
            return Score(status="failed", reason=reason)
        if not isinstance(value, float):
            return Score(status="not_applicable", label=value, reason=reason)
        if not self.span or not self.span[0] <= value <= self.span[1]:
            return Score(status="not_applicable", reason=reason, raw=value)
        low, high = self.span
        return replace(self.scored((value - low) / (high - low), reason), raw=value)


def imported_metrics(path: PathLike) -> list[AnyMetric]:
    found: dict[str, list[Result]] = {}
    for turn in read_results(path):
        for name, result in turn.items():
            found.setdefault(name, []).append(result)
    if not found:
        raise BadInput(f"{path}: no line holds results. Name the output of a Bedrock evaluation job.")
    return [_metric(path, name, results) for name, results in found.items()]


@stage
def copy_scores(run: Run, sampled: Sampled) -> Judged:
    metrics = [metric for metric in run.metrics if isinstance(metric, Imported)]
    for metric in (metric for metric in metrics if not metric.span):
        run.attempt.note(
            f'The scale of "{metric.theirs}" is unknown, so its results are kept in `raw` and have no mean.'
        )
    results = dict(zip(sampled.item_ids, read_results(run.suite.dataset), strict=True))

    def scores(shard: Shard) -> Iterator[Row]:
        for item_id in (item["item_id"] for item in shard.read("items", "item_id")):
            for metric in metrics:
                score = asdict(metric.copied(results[item_id].get(metric.theirs)))
                yield score | {"item_id": item_id, "metric": metric.name, "signature": str(metric.signature)}

    return Judged([shard.with_table("scores", scores(shard)) for shard in sampled.shards])


def _metric(path: PathLike, theirs: str, results: list[Result]) -> Imported:
    built_in = theirs.startswith("Builtin.")
    name = BUILT_IN.get(theirs, theirs if built_in else custom_name(theirs, is_reserved))
    rubric = read_rubric(name) if theirs in BUILT_IN else None
    numbers = [result.value for result in results if isinstance(result.value, float) and result.value != -1]
    span = None if built_in else _defined_span(path, theirs)
    if span is None and (built_in or all(0 <= number <= 1 for number in numbers)):
        span = (0, 1)
    judges = ",".join(sorted({result.judge for result in results} - {"unknown"})) or "unknown"
    return Imported(
        name=name,
        needs=[[]],
        threshold=rubric.threshold if rubric else 0.5,
        higher_is_better=rubric.higher_is_better if rubric else True,
        signature=Signature(name, "imported:bedrock", judges, f"scale:{digest(span)[:6]}"),
        theirs=theirs,
        span=span,
    )


def _defined_span(path: PathLike, name: str) -> tuple[float, float] | None:
    """Return a metric's range from the definition in the Bedrock job's folder, if that is available."""
    job = next(
        (folder.parent for folder in path.parents if folder.name in ("inference_configs", "models")), None
    )
    for file, _ in files_under(job / "custom_metrics").values() if job else ():
        with suppress(ValueError, LookupError, TypeError):
            definition = json.loads(read_bytes(file))["customMetricDefinition"]
            if name in (definition.get("name"), definition.get("metricName")):
                levels = {
                    level["definition"]: level["value"]["floatValue"] for level in definition["ratingScale"]
                }
                numbers = [float(levels[label]) for label in rescaled(levels)]
                return (min(numbers), max(numbers)) if len(set(numbers)) > 1 else None
    return None
