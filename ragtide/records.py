"""The plain values that pass between datasets, models, systems and metrics."""

import hashlib
import json
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal

Status = Literal["scored", "not_applicable", "failed", "pending"]
Message = dict[str, str]
Row = dict[str, Any]
Tables = Callable[[str], Iterable[Row]]
"""Such a function takes the name of a run's table and returns its rows."""
_CANONICAL = json.JSONEncoder(sort_keys=True)
_UNSEEN = frozenset(("Zs", "Zl", "Zp", "Cc", "Cf", "Mn"))
_FILLERS = "\u115f\u1160\u2800\u3164\uffa0"
"""Hangul's fillers and the empty Braille cell count as letters and signs, but show nothing."""


def digest(*parts: object) -> str:
    """Return a hash of JSON values that is the same on every machine."""
    return hashlib.sha256(_CANONICAL.encode(parts).encode()).hexdigest()


def valid_text(text: str) -> str:
    """Replace the half characters that a JSON escape can make, which parquet cannot hold."""
    return text.encode(errors="replace").decode()


def is_blank(text: str) -> bool:
    """Return whether the text shows nothing: it has only spaces, zero-width characters and the like."""
    return all(unicodedata.category(character) in _UNSEEN or character in _FILLERS for character in text)


@dataclass(frozen=True, slots=True)
class Signature:
    """All that can change a score. Only scores with equal signatures are compared.

    It is stored as text, such as `faithfulness|rubric:9c1e40|judge:openai/gpt-4o|temp:0|rev:1`.
    """

    metric: str
    method: str = ""
    judge: str = ""
    """This holds the judge's model and settings, if the metric has a judge."""
    revision: str = "rev:1"

    @classmethod
    def parse(cls, text: str) -> "Signature":
        rest, _, revision = text.rpartition("|")
        rest, _, judge = rest.partition("|judge:")
        metric, _, method = rest.partition("|")
        return cls(metric, method, judge, revision)

    @property
    def judge_model(self) -> str:
        return self.judge.partition("|")[0]

    @property
    def without_judge(self) -> str:
        return f"{self.metric}|{self.method}" if self.judge else str(self)

    @property
    def without_temperature(self) -> "Signature":
        kept = (part for part in self.judge.split("|") if not part.startswith("temp:"))
        return replace(self, judge="|".join(kept))

    @property
    def is_labelled_by_people(self) -> bool:
        return self.method.startswith("human_label:")

    def __str__(self) -> str:
        return "|".join(
            filter(None, [self.metric, self.method, self.judge and f"judge:{self.judge}", self.revision])
        )


@dataclass(frozen=True, slots=True)
class Document:
    source: str
    text: str
    title: str = ""

    def titled(self, chunk: str) -> str:
        """Return a chunk as it is searched. It often names its subject only in the document's title."""
        return f"{self.title}\n{chunk}".strip()


@dataclass(frozen=True, slots=True)
class Context:
    """A retrieved passage."""

    text: str
    source: str | None = None
    score: float | None = None


@dataclass(frozen=True, slots=True)
class Citation:
    """A part of an answer (`claim`) and one passage that it cites.

    `rank` is None if the passage is not among the contexts; `text` is empty if there is none at that rank.
    """

    claim: str
    text: str
    rank: int | None = None
    source: str | None = None


@dataclass(frozen=True, slots=True)
class Turn:
    """An earlier turn of a conversation, with the system's own answer if it gave one."""

    question: str
    answer: str | None


@dataclass(frozen=True, slots=True)
class Case:
    """All that a metric may read of one item. None means that the run has no such input."""

    question: str
    answer: str | None = None
    """This is the answer without its citation marks."""
    references: tuple[str, ...] = ()
    contexts: tuple[Context, ...] | None = None
    citations: tuple[Citation, ...] = ()
    gold_ids: tuple[str, ...] = ()
    sources: tuple[str | None, ...] = ()
    """Each context's source is here, spelt as the gold id that it matches if there is one."""
    history: tuple[Turn, ...] = ()
    answerable: bool = True
    output: str | None = None
    """This is the answer as it was written, marks included."""
    blocked: bool = False
    """A guardrail replaced the answer."""
    also_seen: tuple[str, ...] = ()
    """The generator is known to have had these passages as well as the contexts."""
    reference_contexts: tuple[str, ...] = ()
    tags: Mapping[str, str] = field(default_factory=dict)
    """The tags hold the dataset's other columns, and its category."""
    gold_grades: tuple[float, ...] = ()
    """These go with `gold_ids`, if some are more relevant than others."""
    evidence: tuple[str, ...] = ()
    is_stale: bool = False
    """The document's words that the reference and the evidence rest on have changed."""

    @property
    def passages(self) -> list[str]:
        """Return the text of each context that is not blank."""
        return [context.text for context in self.contexts or () if not is_blank(context.text)]


@dataclass(frozen=True, slots=True)
class Judgment:
    """What a judge found. `value` is None when the answer declines or states nothing to judge."""

    value: float | None
    reason: str
    label: str | None = None
    declined: bool = False
    parts: tuple[float, ...] = ()
    """A metric judged per passage has each passage's value here, and their mean in `value`."""


@dataclass(frozen=True, slots=True)
class Score:
    """One metric's result for one item. Only `scored` has a value.

    A metric of your own may return one, to give a reason: `Score(0.5, "Half of the steps are missing.")`.
    """

    value: float | None = None
    reason: str | None = None
    _: KW_ONLY
    status: Status = "scored"
    passed: bool | None = None
    label: str | None = None
    parts: tuple[float, ...] = ()
    raw: float | None = None
    """This is the score on the dimension's own range."""


@dataclass(frozen=True, slots=True)
class Request:
    """What a chat model is asked. `schema` is the JSON schema that the reply must fit."""

    messages: list[Message]
    schema: dict[str, Any] | None = None
    max_tokens: int | None = None

    @property
    def judgments(self) -> int:
        """Return the number of judgments that the reply must hold."""
        properties = (self.schema or {}).get("properties", {})
        return 1 if "label" in properties else len(properties)


@dataclass(frozen=True, slots=True)
class Reply:
    """What a chat model said. A token count is None where the server gave none."""

    text: str
    finish_reason: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    notice: str | None = None
    """The notice is shown with the run, and says for instance which parts of the request were dropped."""
    first_token: float | None = None
    """A streamed answer began after this many seconds."""
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    """These two count the `input_tokens` that were read from the prompt cache, and written to it."""


@dataclass(frozen=True, slots=True)
class SystemInput:
    """What the system under test is given for one turn."""

    question: str
    session: str
    """This names the conversation in this run, for a service that keeps its own memory."""
    history: tuple[Turn, ...] = ()
    contexts: tuple[Context, ...] | None = None
    service_session: str | None = None
    instructions: str | None = None
    """This is the dataset's system message."""


@dataclass(frozen=True, slots=True)
class SystemOutput:
    """What the system under test returned for one turn.

    A field is None if the system does not give it. Missing citations are read from the answer.
    """

    answer: str | None = None
    contexts: tuple[Context, ...] | None = None
    citations: tuple[Citation, ...] | None = None
    service_session: str | None = None
    finish_reason: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    first_token: float | None = None
    notice: str | None = None


@dataclass(frozen=True, slots=True)
class KbState:
    """A knowledge base as it is now."""

    version: str
    busy: bool = False
    """A sync is under way."""
    changed_at: float | None = None
