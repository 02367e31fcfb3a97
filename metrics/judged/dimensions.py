"""The dimensions that a model judges from a user's prompt: `llm_label`, `llm_score` and `llm_scale`."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from ragtide.errors import BadInput
from ragtide.language.template import fill, variables
from ragtide.metrics.base import JudgedMetric, LabellingTask
from ragtide.metrics.dimensions import method_of, needs_of, values_of
from ragtide.metrics.judged import prompts
from ragtide.metrics.judged.replies import read_labels
from ragtide.metrics.registry import DIMENSIONS, MetricContext
from ragtide.records import Case, Judgment, Request, Score, Signature
from ragtide.suite.dimensions import LlmLabel, LlmScale, LlmScore

_NOT_APPLICABLE = re.compile(
    r"(?i)\bn/?a\b|not[ _-]?appli|inappli|does not apply|unknown|cannot|can't|unable|skip"
    "|不[適适]用|[無无]法|未知"
)


@dataclass(frozen=True, kw_only=True)
class PromptedMetric(JudgedMetric):
    prompt: str
    values: dict[str, float]
    """Maps each label to its value. A label without one means "not applicable"."""
    raw: dict[str, float | None]
    """Maps every label to its number on the dimension's own scale."""
    numeric: bool

    def score_without_judge(self, case: Case) -> Score | None:
        return self.inapplicable(case)

    def request(self, case: Case) -> Request:
        values = {name: prompts.block(name, text) for name, text in values_of(case).items()}
        references = [prompts.block("completion", reference) for reference in case.references]
        text = fill(self.prompt, values | {"completion": "\nor, equally acceptable:\n".join(references)})
        labels = list(self.raw)
        if self.numeric:
            allowed = f"a whole number from {labels[0]} to {labels[-1]}"
        else:
            allowed = f"one of {json.dumps(labels, ensure_ascii=False)}"
        text += f'\n\nPut the result that is asked for above in "label", as {allowed}. '
        text += prompts.reply_shape(case)
        return prompts.judgment_request(text, list(map(int, labels)) if self.numeric else labels)

    def judge_inputs(self, case: Case) -> Case:
        named = variables(self.prompt)
        return Case(
            question=case.question,
            history=case.history if "messages" in named else (),
            output=case.output if "output" in named else None,
            references=case.references if "completion" in named else (),
            contexts=case.contexts if "contexts" in named else None,
            reference_contexts=case.reference_contexts if "reference_contexts" in named else (),
        )

    def task(self, case: Case) -> LabellingTask:
        return LabellingTask(self.prompt, dict.fromkeys(self.raw, ""))

    def read(self, case: Case, reply: str) -> Judgment:
        ((label, reason),) = read_labels(reply, list(self.raw), graded=prompts.graded(case))
        return Judgment(self.values.get(label), reason or "", label)

    def score(self, case: Case, judgment: Judgment) -> Score:
        label, reason = judgment.label or "", judgment.reason or None
        unscored = Score(status="not_applicable", label=label, reason=reason)
        return replace(
            unscored if judgment.value is None else self.scored(judgment.value, reason, label),
            raw=self.raw[label],
        )


def rescaled(raw: Mapping[str, float | None]) -> dict[str, float]:
    """Rescale the levels to 0..1, leaving out a -1 whose label means "not applicable"."""
    levels = {
        label: number
        for label, number in raw.items()
        if number is not None and not (number == -1 and _NOT_APPLICABLE.search(label))
    }
    low, high = min(levels.values(), default=0), max(levels.values(), default=0)
    return {label: (number - low) / (high - low) if high > low else 1.0 for label, number in levels.items()}


def prompted(name: str, definition: LlmLabel | LlmScore | LlmScale, context: MetricContext) -> PromptedMetric:
    if not (judge := context.judge_for(name, definition.judge)).follows_prompts:
        raise BadInput(
            f'dimensions.{name}: the local judge cannot judge "{name}": it cannot follow a prompt. '
            "Name a model judge."
        )
    raw: dict[str, float | None]
    if isinstance(definition, LlmScore):
        low, high = definition.range
        raw = {str(number): number for number in range(low, high + 1)}
        values, threshold = rescaled(raw), round((definition.threshold - low) / (high - low), 9)
    elif isinstance(definition, LlmScale):
        raw = {label: None if isinstance(value, str) else value for label, value in definition.scale.items()}
        values, threshold = rescaled(raw), 0.5
    else:
        values = dict.fromkeys(definition.pass_labels, 1.0) | dict.fromkeys(definition.fail_labels, 0.0)
        raw, threshold = dict.fromkeys(values), 1.0
    return PromptedMetric(
        name=name,
        needs=[needs_of(definition.prompt)],
        threshold=threshold,
        signature=Signature(name, method_of(definition), judge.identity),
        judge=judge,
        prompt=definition.prompt,
        values=values,
        raw=raw,
        numeric=isinstance(definition, LlmScore),
    )


for _type in ("llm_label", "llm_score", "llm_scale"):
    DIMENSIONS.add(_type, prompted)
