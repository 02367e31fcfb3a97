"""Judged metrics. Each is a data file in `rubrics/`, whose labels this module turns into numbers."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from statistics import fmean
from typing import Literal

from pydantic import BaseModel, ConfigDict

from ragtide.errors import BadInput
from ragtide.language.declines import plainly_declines
from ragtide.language.translation import stored
from ragtide.metrics.base import HAS, JudgedMetric, LabellingTask, Need, in_question_language
from ragtide.metrics.judged import prompts
from ragtide.metrics.judged.replies import read_labels
from ragtide.metrics.registry import METRICS, MetricContext
from ragtide.records import Case, Context, Judgment, Request, Score, Signature, digest, is_blank

_FOLDER = files("ragtide.metrics.judged") / "rubrics"
NAMES = tuple(sorted(file.name.removesuffix(".toml") for file in _FOLDER.iterdir()))

_DECLINED = "declined"
_DECLINED_MEANS = stored(
    "the answer only refuses, or says that it does not know or cannot find the information"
)


class _Data(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Label(_Data):
    value: float | None = None
    """A label without a value means that the metric does not apply."""
    means: str


class Form(_Data):
    """One way to ask. The judge sees the question and what the form needs, and nothing else."""

    needs: list[Need]
    ask: str
    grounded: bool = False
    """The passages are the evidence, so without any the score is 0."""
    judge: Literal["model", "local"] | None = None


class RubricFile(_Data):
    forms: list[Form]
    """The first form whose inputs the item has is used."""
    labels: dict[str, Label]
    threshold: float
    higher_is_better: bool = True
    per_passage: Literal["passes_on_best", "passes_on_mean"] | None = None
    declining: Literal["right_if_unanswerable", "not_applicable", "measured"] | None = None


@dataclass(frozen=True, kw_only=True)
class Rubric(JudgedMetric):
    file: RubricFile

    def inapplicable(self, case: Case) -> Score | None:
        # Whether an answer declines can be judged without a reference.
        return None if self._expects_decline(case) and case.answer is not None else super().inapplicable(case)

    def score_without_judge(self, case: Case) -> Score | None:
        if lacking := self.inapplicable(case):
            return lacking
        if self._only_images(case):
            reason = in_question_language(
                case, "The contexts hold no text to judge by.", "檢索結果沒有可供評判的文字。"
            )
            return Score(status="not_applicable", reason=reason)
        declining, answer = self.file.declining, case.answer or ""
        if self.reads("answer") and not answer.strip():
            reason = in_question_language(case, "The answer is empty.", "回答是空的。")
            if declining == "right_if_unanswerable":
                return self.scored(0.0, reason)
            return self.score(case, Judgment(None, reason))
        if declining and (case.blocked or plainly_declines(answer)):
            reason = in_question_language(case, "The answer declines.", "回答表示無法作答。")
            return self.score(case, Judgment(None, reason, declined=True))
        if self.file.per_passage or not self.reads("answer"):
            if self.reads("citations") and not case.citations:
                return Score(status="not_applicable", reason=self._no_evidence(case))
            if not self._passages(case):
                return self.scored(0.0, self._no_evidence(case))
        return None

    def judge_inputs(self, case: Case) -> Case:
        """Return the case without what must not sway the judgment, such as the reference for faithfulness."""
        needs = self._form(case).needs
        return Case(
            question=case.question,
            history=case.history,
            answerable=not self._expects_decline(case),
            answer=case.answer if "answer" in needs else None,
            references=case.references if "reference" in needs else (),
            contexts=tuple(map(Context, self._passages(case))),
        )

    def request(self, case: Case) -> Request:
        form, parts, meanings = self._form(case), self._parts(case), self._meanings()
        blocks = prompts.numbered("passage", self._passages(case))
        if form.grounded and not blocks:
            blocks.append("There are no passages.")
        if case.history:
            blocks.append(prompts.block("earlier_turns", prompts.transcript(case)))
        blocks.append(prompts.block("question", case.question))
        if "reference" in form.needs:
            blocks += prompts.numbered("reference", case.references)
        if "answer" in form.needs:
            blocks.append(prompts.block("answer", case.answer or ""))
        instructions = [
            form.ask.strip(),
            "Labels:",
            *(f"- {label}: {means}" for label, means in meanings.items()),
            prompts.reply_shape(case, parts),
        ]
        return prompts.judgment_request("\n".join([*blocks, "", *instructions]), list(meanings), parts)

    def task(self, case: Case) -> LabellingTask:
        return LabellingTask(self._form(case).ask.strip(), self._meanings(), self._parts(case))

    def read(self, case: Case, reply: str) -> Judgment:
        found = read_labels(reply, list(self._meanings()), self._parts(case), prompts.graded(case))
        known = self.file.labels
        if self.file.per_passage and any(label in known for label, _ in found):
            values = tuple((known[label].value or 0.0) if label in known else 0.0 for label, _ in found)
            lines = [f"[{n}] {label}: {reason or ''}" for n, (label, reason) in enumerate(found, start=1)]
            return Judgment(fmean(values), "\n".join(lines), parts=values)
        label, reason = found[0]
        if label not in self.file.labels:
            return Judgment(None, reason or "", declined=True)
        return Judgment(self.file.labels[label].value, reason or "", label)

    def score(self, case: Case, judgment: Judgment) -> Score:
        """Return the score for a judgment from either kind of judge."""
        if self.file.declining == "measured":
            value = 1.0 if judgment.value is None else judgment.value
            answered = self.passes(value)
            label = "answered" if answered else _DECLINED
            return Score(value, judgment.reason, passed=answered == case.answerable, label=label)
        if judgment.declined and self.file.declining == "right_if_unanswerable":
            return self.scored(float(not case.answerable), judgment.reason, _DECLINED)
        if self._expects_decline(case):
            reason = in_question_language(
                case, "The question is unanswerable, yet it was answered.", "此題無法回答，系統卻作答了。"
            )
            return self.scored(0.0, f"{reason} {judgment.reason}", "not_declined")
        if judgment.value is None:
            return Score(
                status="not_applicable",
                label=_DECLINED if judgment.declined else None,
                reason=judgment.reason,
            )
        if self._form(case).grounded and not self._passages(case):
            # Whatever the judge says, nothing can rest on no evidence.
            return self.scored(0.0, f"{self._no_evidence(case)} {judgment.reason}")
        return (
            self._of_parts(case, judgment)
            if judgment.parts
            else self.scored(judgment.value, judgment.reason, judgment.label)
        )

    def _of_parts(self, case: Case, judgment: Judgment) -> Score:
        parts, reason = judgment.parts, judgment.reason
        cited = case.citations if self.reads("citations") else ()
        if invented := {(c.rank, c.source) for c in cited if is_blank(c.text)}:
            parts += (0.0,) * len(invented)
            reason += "\n" + in_question_language(
                case, "The answer also cites what does not exist.", "回答還引用了不存在的段落。"
            )
        passed = self.passes(self.thresholded_value(fmean(parts), parts))
        return Score(fmean(parts), reason, passed=passed, parts=parts)

    def thresholded_value(self, value: float, parts: Sequence[float]) -> float:
        # One passage that answers the question is enough, however many others came with it.
        return max(parts) if parts and self.file.per_passage == "passes_on_best" else value

    def _expects_decline(self, case: Case) -> bool:
        return not case.answerable and self.file.declining == "right_if_unanswerable"

    def _form(self, case: Case) -> Form:
        usable = (form for form in self.file.forms if all(HAS[need](case) for need in form.needs))
        return next(usable, self.file.forms[-1])

    def _passages(self, case: Case) -> list[str]:
        """Return the passages that the judge is shown: the cited ones, the retrieved ones, or none."""
        needs = self._form(case).needs
        if "citations" in needs:
            return list(dict.fromkeys(cited.text for cited in case.citations if not is_blank(cited.text)))
        if "contexts" not in needs:
            return []
        return [*case.passages, *case.also_seen] if "answer" in needs else case.passages

    def _only_images(self, case: Case) -> bool:
        """Return whether the retrieved results all lack text. A 0 for finding nothing would then be wrong."""
        form = self._form(case)
        rests_on_them = "contexts" in form.needs and (form.grounded or "answer" not in form.needs)
        return rests_on_them and not self._passages(case) and any(c.source for c in case.contexts or ())

    def _no_evidence(self, case: Case) -> str:
        if self.reads("citations"):
            return in_question_language(
                case, "The answer cites no passage that exists.", "回答沒有引用任何存在的段落。"
            )
        return in_question_language(case, "Retrieval found nothing.", "檢索沒有找到任何內容。")

    def _parts(self, case: Case) -> list[str]:
        count = len(self._passages(case)) if self.file.per_passage else 0
        return [f"passage_{number}" for number in range(1, count + 1)]

    def _meanings(self) -> dict[str, str]:
        meanings = {name: label.means for name, label in self.file.labels.items()}
        return ({**meanings, _DECLINED: _DECLINED_MEANS} if self.file.declining else {}) | meanings


def read_rubric(name: str) -> RubricFile:
    return RubricFile.model_validate(tomllib.loads((_FOLDER / f"{name}.toml").read_text("utf-8")))


def load_rubric(name: str, context: MetricContext, file: RubricFile | None = None) -> Rubric:
    """Return the rubric of that name, or a stored run's `file` of it, for the suite's judge."""
    file, judge = file or read_rubric(name), context.judge_for(name)
    if not judge.can_judge(name):
        raise BadInput(
            f'metrics: the local judge cannot judge "{name}". '
            'Name a model judge, such as model = "openai/gpt-4o" in [judge], or drop the metric.'
        )
    other = "local" if judge.follows_prompts else "model"
    file = file.model_copy(update={"forms": [form for form in file.forms if form.judge != other]})
    wording = digest(file.model_dump(), prompts.SYSTEM, _DECLINED_MEANS)[:6]
    return Rubric(
        name=name,
        needs=[form.needs for form in file.forms],
        threshold=file.threshold,
        higher_is_better=file.higher_is_better,
        signature=Signature(name, f"rubric:{wording}", judge.identity),
        definition=file.model_dump(exclude_defaults=True),
        judge=judge,
        file=file,
    )


for _name in NAMES:
    METRICS.add(_name, load_rubric)
