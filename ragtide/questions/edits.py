"""What has become of words that no longer stand in a document: were they edited, or are they gone?"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from rapidfuzz import fuzz

from ragtide.language.quotes import as_quote, stands_in
from ragtide.language.sentences import sentences
from ragtide.language.words import terms

_ALIKE, _ALIKE_BESIDE_A_NEIGHBOUR = 70, 50
"""New words must be this alike to the old ones, in percent, to be taken for an edit of them."""
_MOST_SENTENCES = 6
Sentences = Sequence[tuple[str, str]]
"""Each sentence is there as it is written and as a quote."""


class OldWords(NamedTuple):
    """The words that gave an answer and, if they are known, the sentences on either side as quotes."""

    text: str
    before: str = ""
    after: str = ""

    @classmethod
    def within(cls, passage: str, quote: str) -> "OldWords | None":
        """Return the fewest whole sentences of the passage that hold the quote."""
        parts = sentences(passage)
        for count in range(1, _MOST_SENTENCES + 1):
            for at in range(len(parts) - count + 1):
                if stands_in(quote, as_quote(text := " ".join(parts[at : at + count]))):
                    beside = parts[max(0, at - 1) : at], parts[at + count : at + count + 1]
                    return cls(text, *(as_quote("".join(side)) for side in beside))
        return None


def new_words(old: OldWords, document: Sentences, asked: set[str], others: Collection[str]) -> str | None:
    """Return the sentences that have taken the old words' place in the document, or None if none have.

    `asked` holds the terms of the question that are not the answer's. `others` are the words behind other
    questions, and a sentence that is known as one of those is no edit.
    """
    count, quote = max(1, len(sentences(old.text))), as_quote(old.text)
    # A passage may begin or end in the middle of a sentence.
    ends = [n for n, (_, own) in enumerate(document) if old.before and own.endswith(old.before)]
    starts = [n for n, (_, own) in enumerate(document) if old.after and own.startswith(old.after)]
    if gaps := [
        document[end + 1 : start] for end in ends for start in starts if 0 < start - end <= count + 3
    ]:
        return " ".join(text for text, _ in min(gaps, key=len)) or None
    found = []
    for at in set(range(len(document) - count + 1)) or {0}:
        places, window = set(range(at, at + count)), document[at : at + count]
        own = " ".join(own for _, own in window)
        is_beside = at - 1 in ends or at + count in starts
        likeness = fuzz.partial_ratio(quote, own) if len(own) > len(quote) else fuzz.ratio(quote, own)
        if likeness >= (_ALIKE_BESIDE_A_NEIGHBOUR if is_beside else _ALIKE) and places.isdisjoint(
            ends + starts
        ):
            found.append((-likeness, at, " ".join(text for text, _ in window), own, is_beside))
    for _, _, text, own, is_beside in sorted(found):
        is_known = any(
            other != quote and other in own and fuzz.ratio(other, quote) >= _ALIKE for other in others
        )
        if not is_known and (is_beside or not _is_about_another(asked, old.text, text)):
            return text
    return None


def _is_about_another(asked: set[str], old: str, new: str) -> bool:
    """Return whether the new words differ in what the question asks about, and in something else too.

    "Plan B costs $20" is then no edit of "Plan A costs $10", but a neighbour of a sentence that was deleted.
    """
    lost = set(terms(old)) - set(terms(new))
    return bool(lost & asked) and bool(lost - asked)
