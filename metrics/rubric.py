"""Judged metrics. Each is a data file in `rubrics/`, whose labels this module turns into numbers."""

import tomllib
from dataclasses import dataclass, replace
from importlib.resources import files
from statistics import fmean
from typing import Literal

from pydantic import BaseModel, ConfigDict

from ragtide.language.declines import plainly_declines
from ragtide.language.words import in_language_of
from ragtide.metrics import prompts
from ragtide.metrics.metric import HAS, Metric, Need
from ragtide.metrics.replies import read_labels
from ragtide.records import Case, Context, Request, Score, Verdict, digest

_FOLDER = files("ragtide.metrics") / "rubrics"
NAMES = tuple(sorted(file.name.removesuffix(".toml") for file in _FOLDER.iterdir()))

_DECLINED = "declined"
_DECLINED_MEANS = "the answer only refuses, or says that it does not know or cannot find the information"


class _Data(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Label(_Data):
    value: float
    means: str


class Form(_Data):
    """One way to ask. The judge sees the question and what the form needs, and nothing else."""

    needs: list[Need]
    ask: str


class RubricFile(_Data):
    forms: list[Form]
    """The first whose inputs the item has is used."""
    labels: dict[str, Label]
    threshold: float
    per_passage: bool = False
    declining: Literal["right_if_unanswerable", "not_applicable"] | None = None


@dataclass(frozen=True, kw_only=True)
class Rubric(Metric):
    file: RubricFile

    def settle(self, case: Case) -> Score | None:
        """The score, where no judge is needed to know it."""
        file = self.file
        # Whether an answer declines can be judged without a reference.
        answer_suffices = self.expects_decline(case) and case.answer is not None
        if not answer_suffices and (lacking := self.inapplicable(case)):
            return lacking
        if file.declining and case.answer is not None:
            if not case.answer.strip():
                reason = _say(case, "The answer is empty.", "回答是空的。")
                counts = file.declining == "right_if_unanswerable"
                return self.scored(0.0, reason) if counts else Score("not_applicable", reason=reason)
            if plainly_declines(case.answer):
                reason = _say(case, "The answer declines.", "回答表示無法作答。")
                return self.score(case, Verdict(None, reason, declined=True))
        if not self.reads("answer") and not case.passages:
            return self.scored(0.0, _nothing_retrieved(case))
        return None

    def seen(self, case: Case) -> Case:
        """The case without what its verdict must not depend on, such as the reference for faithfulness."""
        needs = self._form(case).needs
        return Case(
            question=case.question,
            history=case.history,
            answerable=not self.expects_decline(case),
            answer=case.answer if "answer" in needs else None,
            references=case.references if "reference" in needs else (),
            contexts=tuple(map(Context, case.passages)) if "contexts" in needs else None,
        )

    def request(self, case: Case) -> Request:
        form, parts = self._form(case), self._parts(case)
        blocks = []
        if "contexts" in form.needs:
            blocks += prompts.numbered("passage", case.passages) or ["No passages were retrieved."]
        if case.history:
            blocks.append(prompts.block("earlier_turns", prompts.transcript(case)))
        blocks.append(prompts.block("question", case.question))
        if "reference" in form.needs:
            blocks += prompts.numbered("reference", case.references)
        if "answer" in form.needs:
            blocks.append(prompts.block("answer", case.answer or ""))
        meanings = self._meanings()
        shape = '{"reason": "...", "label": "..."}'
        if parts:
            shape = f'{{"{parts[0]}": {shape}, ...}}, with an entry for each of the {len(parts)} passages'
        instructions = [
            form.ask.strip(),
            "Labels:",
            *(f"- {label}: {means}" for label, means in meanings.items()),
            f"Reply as {shape}. Give the reason first, briefly, in {prompts.reason_language(case)}.",
        ]
        return prompts.verdict_request("\n".join([*blocks, "", *instructions]), list(meanings), parts)

    def read(self, case: Case, reply: str) -> Verdict:
        found = read_labels(reply, list(self._meanings()), self._parts(case))
        if self.file.per_passage:
            values = tuple(self.file.labels[label].value for label, _ in found)
            lines = [f"[{n}] {label}: {reason or ''}" for n, (label, reason) in enumerate(found, start=1)]
            return Verdict(fmean(values), "\n".join(lines), parts=values)
        label, reason = found[0]
        if label not in self.file.labels:
            return Verdict(None, reason or "", declined=True)
        return Verdict(self.file.labels[label].value, reason or "", label)

    def score(self, case: Case, verdict: Verdict) -> Score:
        """The score for a verdict of either kind of judge."""
        if verdict.declined and self.file.declining == "right_if_unanswerable":
            return self.scored(float(not case.answerable), verdict.reason, _DECLINED)
        if self.expects_decline(case):
            reason = _say(
                case, "The question is unanswerable, yet it was answered.", "此問題無法回答，系統卻作答了。"
            )
            return self.scored(0.0, f"{reason} {verdict.reason}", "not_declined")
        if verdict.value is None:
            return Score(
                "not_applicable", label=_DECLINED if verdict.declined else None, reason=verdict.reason
            )
        if "contexts" in self._form(case).needs and not case.passages:
            # Whatever the judge says, nothing can rest on no evidence.
            return self.scored(0.0, f"{_nothing_retrieved(case)} {verdict.reason}")
        score = self.scored(verdict.value, verdict.reason, verdict.label)
        if verdict.parts:
            # One passage that answers the question is enough, however many others came with it.
            return replace(score, passed=self.passes(max(verdict.parts)), parts=verdict.parts)
        return score

    def expects_decline(self, case: Case) -> bool:
        return not case.answerable and self.file.declining == "right_if_unanswerable"

    def _form(self, case: Case) -> Form:
        usable = (form for form in self.file.forms if all(HAS[need](case) for need in form.needs))
        return next(usable, self.file.forms[-1])

    def _parts(self, case: Case) -> list[str]:
        return [f"passage_{n}" for n in range(1, len(case.passages) + 1)] if self.file.per_passage else []

    def _meanings(self) -> dict[str, str]:
        meanings = {name: label.means for name, label in self.file.labels.items()}
        return meanings | ({_DECLINED: _DECLINED_MEANS} if self.file.declining else {})


def load_rubric(name: str, judge: str) -> Rubric:
    """The rubric of that name. `judge` identifies who applies it, for the signature."""
    file = RubricFile.model_validate(tomllib.loads((_FOLDER / f"{name}.toml").read_text("utf-8")))
    wording = digest(file.model_dump(), prompts.SYSTEM, _DECLINED_MEANS)[:6]
    return Rubric(
        name=name,
        needs=[form.needs for form in file.forms],
        threshold=file.threshold,
        signature=f"{name}|rubric:{wording}|judge:{judge}|rev:1",
        file=file,
    )


def _say(case: Case, english: str, chinese: str) -> str:
    return in_language_of(case.question, english, chinese)


def _nothing_retrieved(case: Case) -> str:
    return _say(case, "Retrieval found nothing.", "檢索沒有找到任何內容。")
