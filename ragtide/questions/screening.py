"""The reasons to drop a draft, and those of them that take no model call to find."""

from collections.abc import Iterable
from typing import NamedTuple

from ragtide.language.quotes import as_quote, normal, stands_in
from ragtide.language.translation import stored
from ragtide.language.words import fold, length, terms
from ragtide.questions.drafts import Draft, Question
from ragtide.questions.wording import copies, in_other_language, points_at_passage

REASONS = {
    "declined": stored("the model found nothing to ask"),
    "quote_not_found": stored("a quote is not in the document"),
    "wrong_language": stored("not in the document's language or script"),
    "long_reference": stored("the reference is not short"),
    "leans_on_passage": stored("makes no sense without the passage"),
    "copies_wording": stored("copies the passage's wording"),
    "duplicate": stored("repeats another question"),
    "one_document": stored("one of its two documents is enough"),
    "unsupported": stored("a second look did not get the reference from the evidence"),
    "answerable": stored("meant to be unanswerable, but the documents answer it"),
    "call_failed": stored("a call failed"),
}
_LONGEST_REFERENCE = 50
_ALIKE, _SAME_ANSWER = 0.6, 0.5


def fault_of(draft: Draft) -> str | None:
    """Return the first reason to drop a draft that shows in it alone."""
    kind, passages = draft.draw.kind, draft.draw.passages
    texts = [normal(passage.text) for passage in passages]
    for question in draft.questions:
        if not as_quote(question.text) or (kind != "unanswerable" and not as_quote(question.reference)):
            return "declined"
        places = [[stands_in(as_quote(quote), text) for text in texts] for quote in question.evidence]
        if kind != "unanswerable" and not (places and all(map(any, places))):
            return "quote_not_found"
        if kind == "two_documents" and any(map(all, zip(*places, strict=True))):
            return "one_document"
        if in_other_language(question.text, passages[0].text):
            return "wrong_language"
        if length(question.reference) > _LONGEST_REFERENCE:
            return "long_reference"
        if points_at_passage(question.text):
            return "leans_on_passage"
        if any(copies(question.text, quote) for quote in question.evidence):
            return "copies_wording"
    return None


class _Known(NamedTuple):
    text: str
    words: frozenset[str]
    answer: frozenset[str]
    quotes: frozenset[str]


class Asked:
    """The questions so far, against which a new one is tested for being a repeat."""

    def __init__(self, questions: Iterable[Question] = ()) -> None:
        self._known = [_known(question) for question in questions]

    def copy(self) -> "Asked":
        other = Asked()
        other._known = list(self._known)
        return other

    def add(self, draft: Draft) -> bool:
        """Add the draft's questions and return True, unless one repeats another."""
        first, *later = draft.questions
        # "How much is it?" is a new question in each conversation.
        new = [_known(first), *(_known(one, after=first.text) for one in later)]
        if any(_repeats(one, old) for one in new for old in self._known):
            return False
        if any(_repeats(_known(one), new[0]) for one in later):
            return False
        self._known += new
        return True


def _known(question: Question, after: str = "") -> _Known:
    text, answer = after + " " + question.text, fold(question.reference)
    words, quotes = frozenset(terms(text)), frozenset(map(as_quote, question.evidence))
    return _Known(as_quote(fold(text)), words, frozenset(terms(answer) or answer.split()), quotes)


def _repeats(new: _Known, old: _Known) -> bool:
    if new.text == old.text:
        return True
    # Questions about two products can differ in one word. Their answers tell them apart.
    if new.answer and old.answer:
        if _overlap(new.answer, old.answer) <= _SAME_ANSWER:
            return False
        if new.quotes and old.quotes:
            return new.quotes == old.quotes or _overlap(new.words, old.words) >= _ALIKE
    return _overlap(new.words, old.words) >= _ALIKE


def _overlap(one: frozenset[str], other: frozenset[str]) -> float:
    """Return Jaccard's index, which is 0 for two empty sets."""
    shared = len(one & other)
    return shared / max(1, len(one) + len(other) - shared)
