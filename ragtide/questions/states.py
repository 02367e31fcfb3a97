"""A question's state against the documents, and what that is worked out from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

State = Literal["gone", "changed", "moved", "intact", "unknown"]
STATES: tuple[State, ...] = ("gone", "changed", "moved", "intact", "unknown")
"""A question with several pieces of evidence has the first of these that any piece has."""


class Question(NamedTuple):
    id: str
    question: str
    references: Sequence[str]
    evidence: Sequence[str]
    gold_ids: Sequence[str]


class Anchor(NamedTuple):
    """The passage in which a quote last stood. With no quote, it only records a rename."""

    quote: str
    gold_id: str | None
    source: str
    passage: str
    opening: str = ""
    """This is how the document began."""


@dataclass(frozen=True)
class Memory:
    """What earlier runs knew. Without it, a question that has no evidence is only `intact` or `unknown`."""

    anchors: Mapping[str, Sequence[Anchor]] = field(default_factory=dict)
    """The anchors are keyed by the question's id."""
    hashes: Mapping[str, str] = field(default_factory=dict)
    """This maps each source of the last run to its hash."""
    former: Mapping[str, str] = field(default_factory=dict)
    """This does so for every source that an earlier run had."""


class Edit(NamedTuple):
    source: str | None
    old: str
    new: str | None
    """The new words are None if the old ones are gone."""


@dataclass
class Checked:
    id: str
    gold_ids: dict[str, str]
    """This maps each of the dataset's gold ids to what it is now."""
    further: list[str] = field(default_factory=list)
    """These sources have taken some of the evidence from a gold document that keeps the rest."""
    states: set[State] = field(default_factory=set)
    edits: list[Edit] = field(default_factory=list)
    anchors: list[Anchor] = field(default_factory=list)

    @property
    def state(self) -> State:
        return min(self.states, key=STATES.index, default="unknown")

    @property
    def moves(self) -> list[tuple[str | None, str]]:
        """Return each gold id that has to change, with its new source. A further source has no old id."""
        changed = [(old, new) for old, new in self.gold_ids.items() if old != new]
        return [*changed, *((None, source) for source in self.further)]

    def graded(self, gold_ids: Sequence[str], grades: Sequence[float] | None) -> dict[str, float]:
        """Return the gold ids as they are now, with the grades that they had."""
        given = grades or [1.0] * len(gold_ids)
        found: dict[str, float] = {}
        for gold, grade in zip(gold_ids, given, strict=True):
            now = self.gold_ids.get(gold, gold)
            found[now] = max(grade, found.get(now, grade))
        return found | {source: max(given) for source in self.further if source not in found}
