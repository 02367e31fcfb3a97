"""Metrics, types of dimension and judges by name. The modules that define them add them here."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ragtide.errors import BadInput, nearest
from ragtide.metrics.base import AnyMetric, Judge
from ragtide.registry import Registry
from ragtide.suite.dimensions import Definition
from ragtide.suite.settings import CONNECTION, EmbedderSettings, JudgeSettings

_PACKAGES = ("ragtide.metrics", "ragtide.metrics.judged")
METRICS = Registry[Callable[[str, "MetricContext"], AnyMetric]](*_PACKAGES)
"""Each entry makes the built-in metric of that name.

One with a depth, as `recall@5`, is added as `recall@K`.
"""
DIMENSIONS = Registry[Callable[[str, Any, "MetricContext"], AnyMetric]](*_PACKAGES)
"""By `type`, each entry makes a metric from a dimension's name and definition."""
JUDGES = Registry[Callable[[str, JudgeSettings], Judge]](*_PACKAGES, "ragtide.metrics.local")
"""By the `model` of a judge that has no vendor. Any chat model is the judge `chat`."""

_MAY_BE_REDEFINED = {
    "answer_relevance",
    "coherence",
    "relevance",
    "faithfulness_to_prompt",
    "following_instructions",
    "professional_style_and_tone",
}
"""Users may already have had dimensions of these names when they became built in."""


@dataclass(frozen=True)
class MetricContext:
    """The suite's settings that a metric may depend on.

    Metrics whose judges have equal settings share one.
    """

    judge: JudgeSettings | None = None
    embedder: EmbedderSettings = field(default_factory=EmbedderSettings)
    dimensions: Mapping[str, Definition] = field(default_factory=dict)
    _judges: dict[str, Judge] = field(default_factory=dict)

    def judge_for(self, metric: str, own: JudgeSettings | None = None) -> Judge:
        if not (settings := judge_settings(own, self.judge)):
            raise BadInput(
                f'metrics: "{metric}" needs a judge. Add [judge] with model = "local" or "openai/NAME", '
                "or pass --judge."
            )
        if (key := settings.model_dump_json()) not in self._judges:
            section = "judge" if settings == self.judge else f"dimensions.{metric}.judge"
            if not (factory := JUDGES.get("chat" if "/" in settings.model else settings.model)):
                raise BadInput(
                    f'{section}.model: unknown model "{settings.model}". Use "local" or "openai/NAME".'
                )
            self._judges[key] = factory(section, settings)
        return self._judges[key]


def judge_settings(own: JudgeSettings | None, suites: JudgeSettings | None) -> JudgeSettings | None:
    """Return a dimension's judge settings, or the suite's if it has none.

    A judge that names no server uses the suite's connection. A key never goes to another server.
    """
    if own is None or suites is None or own.base_url:
        return own or suites
    return own.model_copy(update={k: getattr(suites, k) for k in CONNECTION if k not in own.model_fields_set})


def is_reserved(name: str) -> bool:
    """Return whether the name is a built-in metric's, which no dimension may take."""
    return name not in _MAY_BE_REDEFINED and _built_in(name) is not None


def find_metric(name: str, context: MetricContext) -> AnyMetric:
    if definition := context.dimensions.get(name):
        return define_metric(name, definition, context)
    if not (factory := _built_in(name)):
        known = [*(known.replace("@K", "@5") for known in METRICS.names()), *context.dimensions]
        raise BadInput(f'metrics: unknown metric "{name}". {nearest(name, known)}')
    return factory(name, context)


def define_metric(name: str, definition: Definition, context: MetricContext) -> AnyMetric:
    if is_reserved(name):
        raise BadInput(f'dimensions.{name}: "{name}" is a built-in metric. Give the dimension another name.')
    if not (factory := DIMENSIONS.get(definition.type)):
        raise BadInput(f'dimensions.{name}: unknown type "{definition.type}".')
    return factory(name, definition, context)


def _built_in(name: str) -> Callable[[str, MetricContext], AnyMetric] | None:
    return None if name.endswith("@K") else METRICS.get(re.sub(r"@[1-9]\d{0,3}$", "@K", name))
