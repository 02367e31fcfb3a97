"""The dimensions that a model judges from a user's prompt: `llm_label` and `llm_score`."""

import json
from dataclasses import dataclass, replace

from ragtide.language.template import fill
from ragtide.metrics import prompts
from ragtide.metrics.metric import JudgedMetric
from ragtide.metrics.replies import read_labels
from ragtide.metrics.rule_dimensions import needs_of, signature_of, values_of
from ragtide.records import Case, Request, Score, Verdict
from ragtide.suite.dimensions import LlmLabel, LlmScore
from ragtide.suite.settings import Judge


@dataclass(frozen=True, kw_only=True)
class PromptedMetric(JudgedMetric):
    prompt: str
    values: dict[str, float]
    """Each label's value."""
    numeric: bool

    def settle(self, case: Case) -> Score | None:
        return self.inapplicable(case)

    def request(self, case: Case) -> Request:
        values = {name: prompts.block(name, text) for name, text in values_of(case).items()}
        references = [prompts.block("completion", reference) for reference in case.references]
        text = fill(self.prompt, values | {"completion": "\nor, equally acceptable:\n".join(references)})
        labels = list(self.values)
        if self.numeric:
            allowed = f"a whole number from {labels[0]} to {labels[-1]}"
        else:
            allowed = f"one of {json.dumps(labels, ensure_ascii=False)}"
        text += f'\n\nPut the result that is asked for above in "label", as {allowed}. '
        text += prompts.reply_shape(case)
        return prompts.verdict_request(text, list(map(int, labels)) if self.numeric else labels)

    def read(self, case: Case, reply: str) -> Verdict:
        ((label, reason),) = read_labels(reply, list(self.values), graded=prompts.graded(case))
        return Verdict(self.values[label], reason or "", label)

    def score(self, case: Case, verdict: Verdict) -> Score:
        label = verdict.label or ""
        score = self.scored(self.values[label], verdict.reason or None, label)
        return replace(score, raw=float(label)) if self.numeric else score


def prompted(name: str, definition: LlmLabel | LlmScore, judge: Judge, identity: str) -> PromptedMetric:
    if isinstance(definition, LlmScore):
        low, high = definition.range
        values = {str(raw): (raw - low) / (high - low) for raw in range(low, high + 1)}
        threshold = round((definition.threshold - low) / (high - low), 9)
    else:
        values = dict.fromkeys(definition.pass_labels, 1.0) | dict.fromkeys(definition.fail_labels, 0.0)
        threshold = 1.0
    return PromptedMetric(
        name=name,
        needs=[needs_of(definition.prompt)],
        threshold=threshold,
        signature=f"{signature_of(name, definition)}|judge:{identity}|rev:1",
        judge=judge,
        prompt=definition.prompt,
        values=values,
        numeric=isinstance(definition, LlmScore),
    )
