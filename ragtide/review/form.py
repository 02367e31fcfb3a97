"""What a person is shown and asked for one item, and what the answer is worth."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from ragtide.errors import BadInput
from ragtide.language.labels import plain_label
from ragtide.language.template import fill
from ragtide.language.translation import stored, tr
from ragtide.language.words import language_tag
from ragtide.metrics.base import JudgedMetric, LabellingTask
from ragtide.metrics.judged.dimensions import prompted
from ragtide.metrics.judged.rubric import Rubric, RubricFile, load_rubric
from ragtide.metrics.registry import MetricContext
from ragtide.records import Case, Row
from ragtide.suite.dimensions import HumanLabel, LlmLabel, LlmScale, LlmScore, define
from ragtide.suite.settings import JudgeSettings

UNDECIDED = stored("cannot tell")
_FIELDS = {
    "prompt": stored("the question below"),
    "output": stored("the answer below"),
    "completion": stored("the reference below"),
    "contexts": stored("the passages below"),
    "messages": stored("the turns below"),
    "reference_contexts": stored("the reference passages below"),
}


class ReviewForm:
    """A metric's form, made from the run's own settings so that a person is asked what its judge was."""

    def __init__(self, name: str, settings: Row) -> None:
        self._metric: JudgedMetric | HumanLabel
        if name in settings["rubrics"]:
            context = MetricContext(JudgeSettings(model=settings["judge"]["model"]))
            self._metric = load_rubric(name, context, RubricFile.model_validate(settings["rubrics"][name]))
            return
        definition = define({k: v for k, v in settings["dimensions"][name].items() if k != "judge"})
        if isinstance(definition, LlmLabel | LlmScore | LlmScale):
            self._metric = prompted(name, definition, MetricContext(JudgeSettings(model="openai/any")))
        elif isinstance(definition, HumanLabel):
            self._metric = definition

    def task(self, case: Case) -> LabellingTask:
        """Return what is asked. Built-in words are in the reader's language, and users' own stay."""
        metric = self._metric
        if isinstance(metric, HumanLabel):
            labels = dict.fromkeys(metric.pass_labels, tr("passes"))
            labels |= dict.fromkeys(metric.fail_labels, tr("does not pass"))
            return LabellingTask(metric.description or tr("Which label fits?"), labels)
        task = metric.task(case)
        if isinstance(metric, Rubric):
            meanings = {label: tr(means) for label, means in task.labels.items()}
            return task._replace(ask=tr(task.ask), labels=meanings)
        return task._replace(ask=fill(task.ask, {key: f"({tr(text)})" for key, text in _FIELDS.items()}))

    def name_of(self, label: str) -> str:
        """Return a stored label as a reader sees it, with the translation of one that is built in."""
        if isinstance(self._metric, Rubric):
            names = label.replace("_", " ").split(", ")
        elif label == UNDECIDED:
            names = [label]
        else:
            return label
        return ", ".join(name if tr(name) == name else f"{tr(name)} ({name})" for name in names)

    def screen(self, case: Case) -> dict[str, Any]:
        """Return everything that the person sees. It holds no score."""
        task = self.task(case)
        seen = case if isinstance(self._metric, HumanLabel) else self._metric.judge_inputs(case)
        return {
            "ask": task.ask,
            "labels": list(task.labels.items()),
            "names": {label: self.name_of(label) for label in (*task.labels, UNDECIDED)},
            "parts": len(task.parts),
            "language": language_tag(case.question),
            "history": [asdict(turn) for turn in seen.history],
            "question": seen.question,
            "answerable": seen.answerable,
            "answer": seen.output or seen.answer,
            "references": seen.references,
            "reference_contexts": seen.reference_contexts,
            "passages": seen.passages,
        }

    def valued(self, case: Case, said: Sequence[str]) -> Row:
        """Return the `label`, `value` and `passed` of a person's answer, scored as a judge's would be."""
        task, metric = self.task(case), self._metric
        known = {plain_label(label): label for label in task.labels}
        # A spreadsheet may write the score 7 as 7.0.
        known = {f"{label}.0": label for label in task.labels if label.isdecimal()} | known
        undecided = list(map(plain_label, said)) == [UNDECIDED] and UNDECIDED not in known
        if undecided and not isinstance(metric, HumanLabel):
            return {"label": UNDECIDED, "value": None, "passed": None}
        if unknown := [label for label in said if plain_label(label) not in known]:
            raise BadInput(
                tr(
                    '"{label}" is not a label here. Choose from: {names}.',
                    label=unknown[0],
                    names=", ".join(task.labels),
                )
            )
        labels, wanted = [known[plain_label(label)] for label in said], len(task.parts) or 1
        if len(labels) != wanted:
            raise BadInput(
                tr("expected {count} labels, one for each passage, with commas between them.", count=wanted)
            )
        if isinstance(metric, HumanLabel):
            passed = labels[0] in metric.pass_labels
            return {"label": labels[0], "value": float(passed), "passed": passed}
        judgments = [{"label": label} for label in labels]
        reply = dict(zip(task.parts, judgments, strict=True)) if task.parts else judgments[0]
        score = metric.score(case, metric.read(case, json.dumps(reply)))
        return {"label": ", ".join(labels), "value": score.value, "passed": score.passed}
