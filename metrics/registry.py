"""Metrics by name."""

from collections.abc import Callable, Mapping

from ragtide.errors import BadInput, nearest
from ragtide.metrics import dimensions as rule_dimensions
from ragtide.metrics import ranking, text
from ragtide.metrics.base import AnyMetric
from ragtide.metrics.judged import rubric
from ragtide.metrics.judged.dimensions import prompted
from ragtide.suite.dimensions import (
    Definition,
    LlmLabel,
    LlmScale,
    LlmScore,
    Prompted,
    Similarity,
    StringMatch,
)
from ragtide.suite.settings import Embedder, Endpoint, JudgeSettings

NAMES = (*rubric.NAMES, *ranking.NAMES, *text.NAMES)
_CONNECTION = ("base_url", "api_key_env", "region", "profile", "rate", "max_concurrency", "timeout")


def is_built_in(name: str) -> bool:
    return name in NAMES or ranking.ranking_rule(name) is not None


def check_dimension(name: str, definition: Definition) -> None:
    """The rules that a definition cannot check by itself."""
    if is_built_in(name):
        raise BadInput(f'dimensions.{name}: "{name}" is a built-in metric. Give the dimension another name.')
    if isinstance(definition, Prompted) and definition.judge and not definition.judge.remote:
        raise BadInput(f"dimensions.{name}: the local judge cannot follow a prompt. Name a model judge.")
    if isinstance(definition, Similarity):
        rule_dimensions.similarity(name, definition, "")


def find_metric(
    name: str,
    identify: Callable[[Endpoint], str],
    embedder: Embedder,
    judge: JudgeSettings | None = None,
    dimensions: Mapping[str, Definition] | None = None,
) -> AnyMetric:
    """`identify` gives what stands for a model in a signature."""
    definition = (dimensions or {}).get(name)
    if isinstance(definition, LlmLabel | LlmScore | LlmScale):
        judge = _required(name, _own_judge(definition.judge, judge))
        return prompted(name, definition, judge, identify(judge))
    if isinstance(definition, StringMatch):
        return rule_dimensions.string_match(name, definition)
    if isinstance(definition, Similarity):
        return rule_dimensions.similarity(name, definition, identify(embedder))
    if definition:
        return rule_dimensions.human_label(name, definition)
    if name in rubric.NAMES:
        judge = _required(name, judge)
        return rubric.load_rubric(name, judge, identify(judge))
    if rule := ranking.ranking_rule(name) or text.text_rule(name, identify(embedder)):
        return rule
    raise BadInput(f'metrics: unknown metric "{name}". {nearest(name, [*NAMES, *(dimensions or {})])}')


def _required(name: str, judge: JudgeSettings | None) -> JudgeSettings:
    if judge is None:
        raise BadInput(
            f'metrics: "{name}" needs a judge. Add [judge] with model = "local" or "openai/NAME", '
            "or pass --judge."
        )
    return judge


def _own_judge(own: JudgeSettings | None, suites: JudgeSettings | None) -> JudgeSettings | None:
    """A dimension's judge that names no server is on the suite's. A key never goes to another server."""
    if own is None or suites is None or own.base_url:
        return own or suites
    return own.model_copy(
        update={k: getattr(suites, k) for k in _CONNECTION if k not in own.model_fields_set}
    )
