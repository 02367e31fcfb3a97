"""Words that have left a question's gold documents, and what they can be known by elsewhere."""

from dataclasses import dataclass
from functools import cached_property

from rapidfuzz import fuzz

from ragtide.language.quotes import as_quote
from ragtide.language.words import length, terms
from ragtide.questions.edits import ALIKE, OldWords
from ragtide.questions.states import Anchor, Question

TELLING_EVIDENCE, TELLING_REFERENCE = 4, 8
"""Words that are found in another document prove a move only if there are this many."""


@dataclass
class Lost:
    """Words that no longer stand in a question's gold documents."""

    question: Question
    quote: str
    anchor: Anchor | None
    old: OldWords

    @property
    def is_telling(self) -> bool:
        return length(self.quote) >= (TELLING_EVIDENCE if self.question.evidence else TELLING_REFERENCE)

    def pieces(self) -> list[str]:
        """Return parts of the old words, of which some would stand in a document after an edit."""
        whole = as_quote(self.old.text)
        parts, joint = (whole.split(), " ") if whole.count(" ") >= 5 else (list(whole), "")
        third = -(-len(parts) // 3) or 1
        thirds = (joint.join(parts[at : at + third]).strip() for at in range(0, len(parts), third))
        return [piece for piece in (*thirds, self.old.before, self.old.after) if length(piece) >= 2]

    @cached_property
    def asked(self) -> set[str]:
        """These are the question's terms that are not the answer's."""
        answer = set(terms(" ".join(self.question.references)))
        # A pair of Chinese characters may lie half in the answer.
        halves = {term for term in answer if not term.isascii()}
        return {term for term in terms(self.question.question) if halves.isdisjoint(term)} - answer

    @cached_property
    def subject(self) -> set[str]:
        """These are the asked terms that stood around the words or opened their document, as a name does."""
        if not self.anchor:
            return set()
        return self.asked.intersection(terms(f"{self.anchor.opening} {self.anchor.passage}"))

    def opened_like(self, opening: str) -> bool:
        """Return whether the old document began much like this, as pages from one template do."""
        old = self.anchor.opening or self.anchor.passage[: len(opening)] if self.anchor else ""
        return fuzz.ratio(old, opening) >= ALIKE

    def is_like(self, text: str) -> bool:
        return fuzz.ratio(as_quote(self.old.text), as_quote(text)) >= ALIKE
