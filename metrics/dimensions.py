"""The dimensions that need no judge: string match, similarity, and labels that wait for a person."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import regex

from ragtide.errors import BadInput, nearest
from ragtide.language.template import fill, variables
from ragtide.metrics import text
from ragtide.metrics.base import ComputedMetric, Need, Vectors
from ragtide.metrics.judged import prompts
from ragtide.metrics.registry import DIMENSIONS, MetricContext
from ragtide.records import Case, Score, Signature, digest
from ragtide.suite.dimensions import Definition, Similarity, StringMatch

_NEEDS: dict[str, Need] = {
    "output": "answer",
    "completion": "reference",
    "contexts": "contexts",
    "reference_contexts": "reference_contexts",
}
_REGEX_TIMEOUT = 1.0
_COMPARE: dict[str, Callable[[str, str], bool]] = {
    "equals": operator.eq,
    "not_equals": operator.eq,
    "contains": operator.contains,
    "not_contains": operator.contains,
    "starts_with": str.startswith,
    "ends_with": str.endswith,
}


def needs_of(*templates: str) -> list[Need]:
    return [need for name, need in _NEEDS.items() if any(name in variables(t) for t in templates)]


def values_of(case: Case) -> dict[str, str]:
    """Return the value of each template variable except `${completion}`."""
    return {
        "prompt": case.question,
        "output": case.output or "",
        "contexts": "\n\n".join(case.passages),
        "reference_contexts": "\n\n".join(case.reference_contexts),
        "messages": "\n".join(filter(None, [prompts.transcript(case), f"User: {case.question}"])),
    }


def method_of(definition: Definition) -> str:
    """Return the part of a signature that stands for a dimension's definition."""
    deciding = definition.model_dump(mode="json", exclude={"description", "preset", "judge"})
    return f"{definition.type}:{digest(deciding)[:6]}"


@dataclass(frozen=True, kw_only=True)
class PassOrFail(ComputedMetric):
    def score(self, case: Case, vectors: Vectors) -> Score:
        try:
            score = super().score(case, vectors)
        except TimeoutError:
            return Score(
                status="failed", reason=f"The regular expression took over {_REGEX_TIMEOUT:g} s. Simplify it."
            )
        return score if score.passed is None else replace(score, label="Pass" if score.passed else "Fail")


@dataclass(frozen=True, kw_only=True)
class HumanMetric(ComputedMetric):
    def score(self, case: Case, vectors: Vectors) -> Score:
        return self.inapplicable(case) or Score(status="pending")


def reference_is_pattern(definition: Definition) -> bool:
    """Return whether the reference is used as a regular expression.

    It is only when the right side is `${completion}` alone. Elsewhere it stays plain text.
    """
    return isinstance(definition, StringMatch) and (definition.operator, definition.right) == (
        "regex",
        "${completion}",
    )


def _string_match(name: str, definition: StringMatch, context: MetricContext) -> ComputedMetric:
    kind = definition.operator
    ignore_case = kind.endswith("equals") if definition.ignore_case is None else definition.ignore_case

    def matches(values: dict[str, str]) -> bool:
        left = fill(definition.left, values).strip()
        right = fill(definition.right, values).strip()
        if not right and not kind.endswith("equals"):
            # Every text contains the empty one, so an empty answer would always pass.
            return False
        if kind == "regex":
            literal = (
                values
                if reference_is_pattern(definition)
                else {k: regex.escape(v) for k, v in values.items()}
            )
            flags = regex.IGNORECASE if ignore_case else 0
            return bool(regex.search(fill(definition.right, literal), left, flags, timeout=_REGEX_TIMEOUT))
        return _COMPARE[kind](*(side.casefold() if ignore_case else side for side in (left, right)))

    def measure(case: Case, _: Vectors) -> float:
        found = any(matches(values_of(case) | {"completion": one}) for one in case.references or [""])
        return float(found != kind.startswith("not_"))

    return PassOrFail(
        name=name,
        needs=[needs_of(definition.left, definition.right)],
        threshold=1,
        signature=Signature(name, method_of(definition)),
        measure=measure,
    )


def _similarity(name: str, definition: Similarity, context: MetricContext) -> ComputedMetric:
    if definition.algorithm not in text.NAMES:
        advice = nearest(definition.algorithm, text.NAMES)
        raise BadInput(f'dimensions.{name}: unknown algorithm "{definition.algorithm}". {advice}')
    inner = text.text_metric(definition.algorithm, context)
    own: dict[str, Any] = {
        "name": name,
        "threshold": inner.threshold if definition.threshold is None else definition.threshold,
        "signature": Signature(name, f"{method_of(definition)}|{inner.name}|{inner.signature.method}"),
    }
    return PassOrFail(**vars(inner) | own)


def _human_label(name: str, definition: Definition, context: MetricContext) -> ComputedMetric:
    signature = Signature(name, method_of(definition))
    return HumanMetric(name=name, needs=[["answer"], ["contexts"]], threshold=1, signature=signature)


DIMENSIONS.add("string_match", _string_match)
DIMENSIONS.add("similarity", _similarity)
DIMENSIONS.add("human_label", _human_label)
