"""The dimensions that need no judge: string match, similarity, and labels that wait for a person."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace

import regex

from ragtide.errors import BadInput, nearest
from ragtide.language.template import fill, variables
from ragtide.metrics import text
from ragtide.metrics.base import ComputedMetric, Need, Vectors
from ragtide.metrics.judged import prompts
from ragtide.records import Case, Score, digest
from ragtide.suite.dimensions import Definition, Similarity, StringMatch

_NEEDS: dict[str, Need] = {
    "output": "answer",
    "completion": "reference",
    "contexts": "contexts",
    "reference_contexts": "reference_contexts",
}
_PATIENCE = 1.0
_COMPARE: dict[str, Callable[[str, str], bool]] = {
    "equals": operator.eq,
    "not_equals": operator.eq,
    "contains": operator.contains,
    "starts_with": str.startswith,
    "ends_with": str.endswith,
}


def needs_of(*templates: str) -> list[Need]:
    return [need for name, need in _NEEDS.items() if any(name in variables(t) for t in templates)]


def values_of(case: Case) -> dict[str, str]:
    """What each variable but `${completion}` stands for."""
    return {
        "prompt": case.question,
        "output": case.output or "",
        "contexts": "\n\n".join(case.passages),
        "reference_contexts": "\n\n".join(case.reference_contexts),
        "messages": "\n".join(filter(None, [prompts.transcript(case), f"User: {case.question}"])),
    }


def signature_of(name: str, definition: Definition) -> str:
    deciding = definition.model_dump(mode="json", exclude={"description", "preset", "judge"})
    return f"{name}|{definition.type}:{digest(deciding)[:6]}"


@dataclass(frozen=True, kw_only=True)
class PassOrFail(ComputedMetric):
    def score(self, case: Case, vectors: Vectors) -> Score:
        try:
            score = super().score(case, vectors)
        except TimeoutError:
            return Score("failed", reason=f"The regular expression took over {_PATIENCE:g} s. Simplify it.")
        return score if score.passed is None else replace(score, label="Pass" if score.passed else "Fail")


@dataclass(frozen=True, kw_only=True)
class HumanMetric(ComputedMetric):
    def score(self, case: Case, vectors: Vectors) -> Score:
        return self.inapplicable(case) or Score("pending")


def reference_is_pattern(definition: Definition) -> bool:
    """Only a right side of `${completion}` alone makes the reference a pattern. Elsewhere it stays text."""
    return isinstance(definition, StringMatch) and (definition.operator, definition.right) == (
        "regex",
        "${completion}",
    )


def string_match(name: str, definition: StringMatch) -> ComputedMetric:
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
            return bool(regex.search(fill(definition.right, literal), left, flags, timeout=_PATIENCE))
        return _COMPARE[kind](*(side.casefold() if ignore_case else side for side in (left, right)))

    def measure(case: Case, _: Vectors) -> float:
        found = any(matches(values_of(case) | {"completion": one}) for one in case.references or [""])
        return float(found != (kind == "not_equals"))

    return PassOrFail(
        name=name,
        needs=[needs_of(definition.left, definition.right)],
        threshold=1,
        signature=f"{signature_of(name, definition)}|rev:1",
        measure=measure,
    )


def similarity(name: str, definition: Similarity, embedder: str) -> ComputedMetric:
    if not (rule := text.text_rule(definition.algorithm, embedder)):
        advice = nearest(definition.algorithm, text.NAMES)
        raise BadInput(f'dimensions.{name}: unknown algorithm "{definition.algorithm}". {advice}')
    threshold = rule.threshold if definition.threshold is None else definition.threshold
    signature = f"{signature_of(name, definition)}|{rule.signature}"
    return PassOrFail(
        name=name,
        needs=rule.needs,
        threshold=threshold,
        signature=signature,
        measure=rule.measure,
        embeds=rule.embeds,
        overlap=rule.overlap,
    )


def human_label(name: str, definition: Definition) -> ComputedMetric:
    signature = f"{signature_of(name, definition)}|rev:1"
    return HumanMetric(
        name=name, needs=[["answer"], ["contexts"]], threshold=1, signature=signature, measure=lambda *_: 0
    )
