"""A sweep's settings: the combinations of the varied values, each as a checked suite."""

import math
import random
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ragtide.errors import BadInput, some
from ragtide.metrics.base import AnyMetric
from ragtide.metrics.dimensions import HumanMetric
from ragtide.records import Row, digest
from ragtide.suite.continuous import USAGE_LIMITS
from ragtide.suite.library import with_library
from ragtide.suite.literals import hashed, hidden
from ragtide.suite.loading import assign
from ragtide.suite.suite import Suite
from ragtide.suite.validation import check_settings

MOST_SETTINGS, _LARGEST_GRID = 81, 10**12
PRESENT = 0
"""This is the number of the suite's own settings."""


class Setting(NamedTuple):
    values: dict[str, Any]
    """This maps each varied key to its value here."""
    suite: Suite
    """The suite has only the metrics that the sweep needs."""


@dataclass
class Grid:
    metric: str
    vary: dict[str, list[Any]]
    size: int
    """There are this many combinations, before any are sampled or skipped."""
    settings: list[Setting] = field(default_factory=list)
    skipped: list[Row] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def keep_valid(self, check: Callable[[Suite], object]) -> None:
        """Skip the settings for which the check raises. The present ones have to pass it."""
        present, *others = self.settings
        check(present.suite)
        self.settings = [present]
        for setting in others:
            try:
                check(setting.suite)
                self.settings.append(setting)
            except BadInput as error:
                self.skipped.append({"values": shown(setting.values), "why": str(error)})
        if len(self.settings) == 1:
            reasons = dict.fromkeys(row["why"] for row in self.skipped)
            why = "\n".join(list(reasons)[:5]) or "They are what the suite has already. Give other values."
            raise BadInput(f"There is no setting to compare with the present ones. {why}")


def build_grid(suite: Suite, load: Callable[[Mapping[str, Any]], Suite]) -> Grid:
    """Return the suite's grid. `load` gives the suite with some settings changed."""
    if not suite.sweep or not suite.sweep.vary:
        raise BadInput(
            "Say what to vary, as in --vary retriever.top_k=3,5,10, or add a [sweep] to the suite."
        )
    if not (metric := suite.sweep.metric or (suite.metrics[0] if len(suite.metrics) == 1 else None)):
        raise BadInput(f"Say which metric to improve with --for, such as {some(suite.metrics)}.")
    vary = {key: list({digest(one): one for one in own}.values()) for key, own in suite.sweep.vary.items()}
    grid = Grid(metric, vary, math.prod(map(len, vary.values())))
    if grid.size > _LARGEST_GRID:
        raise BadInput(f"The grid has over {_LARGEST_GRID:,} combinations. Vary fewer settings.")
    narrow = _narrowing(grid, with_library(suite))
    dumped = suite.model_dump(mode="json")
    found = {_identity(suite): Setting({key: _at(dumped, key) for key in vary}, narrow(suite))}
    for values in _combinations(grid, suite.sample.seed):
        try:
            variant = load(values)
        except BadInput as error:
            grid.skipped.append({"values": shown(values), "why": str(error)})
        else:
            found[_identity(variant)] = Setting(values, narrow(variant))
    grid.settings = list(found.values())
    _hide_refused(grid)
    grid.keep_valid(check_settings)
    return grid


def _hide_refused(grid: Grid) -> None:
    """Hash each text that no suite accepted. It may be a key or a password in the wrong place."""
    accepted = {digest(pair) for one in grid.settings for pair in shown(one.values).items()}
    for values in (row["values"] for row in grid.skipped):
        for key, value in values.items():
            if isinstance(value, str | dict | list) and digest((key, value)) not in accepted:
                values[key] = hashed(value)


def _narrowing(grid: Grid, suite: Suite) -> Callable[[Suite], Suite]:
    """Return a function that leaves out of a suite all that the sweep would pay for in vain."""
    gate = suite.gate
    limited = [*gate.min, *gate.max] if gate else []
    names = list(dict.fromkeys([grid.metric, *(name for name in limited if name not in USAGE_LIMITS)]))
    kept = {
        "metrics": names,
        "dimensions": {name: own for name, own in suite.dimensions.items() if name in names},
        "gate": gate and gate.model_copy(update={"metrics": None}),
        **dict.fromkeys(("dask", "notify", "schedule")),
    }
    metrics = check_settings(suite.model_copy(update=kept))
    _check_metrics(grid, suite, metrics)
    needs_answers = (
        any(metric.reads("answer") for metric in metrics)
        or any(key.startswith("generator") for key in grid.vary)
        or any(name in USAGE_LIMITS for name in limited)
    )
    if suite.generator and not (needs_answers or suite.generator_retrieves):
        grid.notices.append(
            f"{grid.metric} reads no answer, so the generator is not called, nor counted in cost or latency."
        )
        kept["generator"] = None
    return lambda variant: variant.model_copy(update=kept)


def _check_metrics(grid: Grid, suite: Suite, metrics: list[AnyMetric]) -> None:
    for metric in metrics:
        if isinstance(metric, HumanMetric):
            raise BadInput(f'"{metric.name}" is scored by people, and a sweep cannot wait. Leave it out.')
        if metric.embeds and any(key.startswith("embedder") for key in grid.vary):
            raise BadInput(f'The embedder scores "{metric.name}", so it cannot vary. Choose another metric.')
    if not (metrics[0].reads("answer") or metrics[0].reads("contexts")):
        raise BadInput(f'--for: no setting can change "{grid.metric}". Name a metric of the system.')
    generates = suite.generator or any(key.startswith("generator") for key in grid.vary)
    if not (generates or metrics[0].reads("contexts")):
        raise BadInput(
            f'--for: "{grid.metric}" would score the dataset\'s answers, which no setting changes. '
            "Add a [generator], or name a metric of the passages."
        )


def _combinations(grid: Grid, seed: int) -> Iterator[dict[str, Any]]:
    numbers = list(range(min(grid.size, MOST_SETTINGS)))
    if grid.size > MOST_SETTINGS:
        numbers = sorted(random.Random(seed).sample(range(grid.size), MOST_SETTINGS))
        grid.notices.append(
            f"The grid has {grid.size:,} combinations, so {MOST_SETTINGS} were drawn by sample.seed."
        )
    for number in numbers:
        values = {}
        for key, own in reversed(grid.vary.items()):
            number, place = divmod(number, len(own))
            values[key] = own[place]
        yield dict(reversed(values.items()))


def _identity(suite: Suite) -> str:
    return digest(suite.model_dump(mode="json", include={"retriever", "generator", "embedder"}))


def _at(settings: Any, key: str) -> Any:
    for part in key.split("."):
        settings = settings.get(part) if isinstance(settings, dict) else None
    return settings


def nested(values: Mapping[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in values.items():
        assign(found, key, value)
    return found


def shown(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values as they are stored, with hashes for what may be a secret.

    A single value in a body is what the sweep is about, so it stays.
    """
    return {
        key: value
        if {"body", "extra_body"} & set(key.split(".")[:-1]) and not isinstance(value, dict | list)
        else _at(hidden(nested({key: value})), key)
        for key, value in values.items()
    }
