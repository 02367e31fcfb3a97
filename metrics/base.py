"""What all metrics share: the inputs that they need, and what counts as a pass."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from ragtide.calls.server import Server
from ragtide.calls.session import CallRequest
from ragtide.language.words import in_language_of
from ragtide.records import Case, Judgment, Request, Score, Signature
from ragtide.suite.settings import JudgeSettings

Need = Literal[
    "answer", "reference", "contexts", "sources", "gold_ids", "citations", "reference_contexts", "evidence"
]
Vectors = Mapping[str, Any]
"""Maps the text of each answer and reference to its embedding."""

HAS: dict[Need, Callable[[Case], bool]] = {
    "answer": lambda case: case.answer is not None,
    "reference": lambda case: bool(case.references),
    # Retrieval that found nothing is a result, not a missing input.
    "contexts": lambda case: case.contexts is not None,
    "sources": lambda case: case.contexts == () or any(c.source for c in case.contexts or ()),
    "reference_contexts": lambda case: bool(case.reference_contexts),
    "gold_ids": lambda case: bool(case.gold_ids),
    "evidence": lambda case: bool(case.evidence),
    # An answer that had passages to cite and cited none is a result too.
    "citations": lambda case: case.contexts is not None or bool(case.citations),
}


class LabellingTask(NamedTuple):
    ask: str
    labels: Mapping[str, str]
    """Maps each label to its meaning."""
    parts: Sequence[str] = ()
    """Where each passage gets its own label, these are the passages' names in a reply."""


@dataclass(frozen=True, kw_only=True)
class Metric:
    name: str
    needs: Sequence[Sequence[Need]]
    """Any one of these sets of inputs is enough to score an item."""
    threshold: float
    signature: Signature
    higher_is_better: bool = True
    definition: Mapping[str, Any] | None = None
    """This is the rubric, which is stored with each run."""
    embeds: bool = False
    """Whether the metric needs embeddings of the answer and the references."""

    def lacks(self, has: Callable[[Need], bool]) -> list[Need]:
        """Return the fewest further inputs with which the metric could be scored."""
        return min(([need for need in needs if not has(need)] for needs in self.needs), key=len)

    def reads(self, need: Need) -> bool:
        return any(need in needs for needs in self.needs)

    def inapplicable(self, case: Case) -> Score | None:
        if case.is_stale and (self.reads("reference") or self.reads("evidence")):
            english, chinese = (
                "The document has changed since the reference was written.",
                "參考答案寫成後，文件已有變動。",
            )
            return Score(status="not_applicable", reason=in_question_language(case, english, chinese))
        if not (lacking := self.lacks(lambda need: HAS[need](case))):
            return None
        reason = in_question_language(
            case, f"The item has no {' and no '.join(lacking)}.", f"此題缺少 {'、'.join(lacking)}。"
        )
        return Score(status="not_applicable", reason=reason)

    def thresholded_value(self, value: float, parts: Sequence[float]) -> float:
        """Return the number that is compared with the threshold."""
        return value

    def passes(self, value: float) -> bool:
        # Rounded, so that 0.7999999999999999 does not miss a threshold of 0.8.
        return (round(value, 9) >= self.threshold) == self.higher_is_better

    def scored(self, value: float, reason: str | None = None, label: str | None = None) -> Score:
        return Score(value, reason, passed=self.passes(value), label=label)


@dataclass(frozen=True, kw_only=True)
class ComputedMetric(Metric):
    """A metric that is computed, not judged."""

    measure: Callable[[Case, Vectors], float] = lambda *_: 0
    depth: int | None = None
    """This is the K of a ranking metric."""
    overlap: Literal["exact", "graded"] | None = None
    """Set if the metric measures likeness to the reference, which a right answer in other words can lack."""

    def score(self, case: Case, vectors: Vectors) -> Score:
        # Rounded, because BLEU of identical texts comes to 1.0000000000000004.
        return self.inapplicable(case) or self.scored(round(self.measure(case, vectors), 12))

    async def score_all(self, cases: Sequence[Case], vectors: Vectors) -> list[Score]:
        scores = []
        for count, case in enumerate(cases):
            scores.append(self.score(case, vectors))
            if count % 4 == 0:
                # Let the event loop run, because a judge's replies may be waiting.
                await asyncio.sleep(0)
        return scores


@dataclass(frozen=True, kw_only=True)
class JudgedMetric(Metric, ABC):
    """A metric that a judge scores."""

    judge: "Judge"

    @abstractmethod
    def score_without_judge(self, case: Case) -> Score | None:
        """Return the score if no judge is needed to know it, else None."""

    @abstractmethod
    def request(self, case: Case) -> Request:
        """Return the request to send to a model judge."""

    @abstractmethod
    def read(self, case: Case, reply: str) -> Judgment:
        """Return the judgment in a model judge's reply. Raise Unreadable if there is none."""

    @abstractmethod
    def score(self, case: Case, judgment: Judgment) -> Score: ...

    @abstractmethod
    def task(self, case: Case) -> LabellingTask:
        """Return the judge's question as a task for a person."""

    def judge_inputs(self, case: Case) -> Case:
        """Return the part of the case that the local judge, or a person who audits, is given."""
        return case


class Judge(Protocol):
    """Anything that gives judgments: a chat model, or the embedded models."""

    settings: JudgeSettings
    max_concurrency: int
    follows_prompts: bool

    @property
    def identity(self) -> str:
        """Return the judge's part of a signature. It changes with anything that can change a judgment."""

    @property
    def server(self) -> Server:
        """Return the judge's server, after checking the key and the address."""

    def can_judge(self, metric: str) -> bool: ...

    def prepare(self, load: bool) -> None:
        """Fetch any model files. With `load`, make sure that they work."""

    def request(self, metric: JudgedMetric, case: Case) -> CallRequest[Judgment]: ...


AnyMetric = ComputedMetric | JudgedMetric


def in_question_language(case: Case, english: str, chinese: str) -> str:
    return in_language_of(case.question, english, chinese)
