"""What has become of words that no longer stand in a document: were they edited, or are they gone?"""

from collections.abc import Collection
from typing import NamedTuple

from rapidfuzz import fuzz

from ragtide.language.quotes import as_quote, stands_in
from ragtide.language.sentences import sentences
from ragtide.language.words import terms
from ragtide.questions.corpus import Corpus

ALIKE, _ALIKE_BESIDE_A_NEIGHBOUR = 70, 50
"""New words must be this alike to the old ones, in percent, to be taken for an edit of them."""
_MOST_SENTENCES = 6


class OldWords(NamedTuple):
    """The words that gave an answer and, if they are known, the sentences on either side as quotes."""

    text: str
    before: str = ""
    after: str = ""
    nearby: tuple[str, ...] = ()
    """These are all the other sentences of the old passage, as quotes."""

    @classmethod
    def within(cls, passage: str, quote: str) -> "OldWords | None":
        """Return the fewest whole sentences of the passage that hold the quote."""
        parts = sentences(passage)
        for count in range(1, _MOST_SENTENCES + 1):
            for at in range(len(parts) - count + 1):
                if stands_in(quote, as_quote(text := " ".join(parts[at : at + count]))):
                    beside = parts[max(0, at - 1) : at], parts[at + count : at + count + 1]
                    before, after = (as_quote("".join(side)) for side in beside)
                    return cls(text, before, after, tuple(map(as_quote, parts[:at] + parts[at + count :])))
        return None


class _Window(NamedTuple):
    """Sentences that are like the old words."""

    likeness: float
    at: int
    text: str
    quote: str
    is_beside: bool


def new_words(
    old: OldWords, corpus: Corpus, source: str, asked: set[str], others: Collection[str]
) -> str | None:
    """Return the sentences that have taken the old words' place in the document, or None if none have.

    `asked` holds the terms of the question that are not the answer's. `others` are the words behind other
    questions. A sentence that is one of those, or that stood near the old words, is no edit.
    """
    document = corpus.sentences(source)
    count, quote = max(1, len(sentences(old.text))), as_quote(old.text)
    # A passage may begin or end in the middle of a sentence.
    ends = [n for n in corpus.near(source, old.before) if document[n][1].endswith(old.before)]
    starts = [n for n in corpus.near(source, old.after) if document[n][1].startswith(old.after)]
    # A line that every record repeats marks no place.
    sure_ends, sure_starts = (
        found if len(found) == 1 and old.nearby.count(own) <= 1 else []
        for found, own in ((ends, old.before), (starts, old.after))
    )
    if gaps := [
        document[end + 1 : start]
        for end in ends
        for start in starts
        if 0 < start - end <= count + 3 and (sure_ends or sure_starts)
    ]:
        gap = min(gaps, key=len)
        text = " ".join(text for text, _ in gap)
        is_another = all(own in old.nearby for _, own in gap) and _drops(asked, old.text, text)
        return None if is_another else text or None
    near = [*corpus.near(source, old.text), *(n + 1 for n in sure_ends), *(n - 1 for n in sure_starts)]
    alike = []
    for at in sorted({max(0, min(n - back, len(document) - count)) for n in near for back in range(count)}):
        window = document[at : at + count]
        own = " ".join(own for _, own in window)
        is_beside = at - 1 in sure_ends or at + count in sure_starts
        likeness = fuzz.partial_ratio(quote, own) if len(own) > len(quote) else fuzz.ratio(quote, own)
        is_neighbour = any(at <= n < at + count for n in sure_ends + sure_starts)
        if likeness >= (_ALIKE_BESIDE_A_NEIGHBOUR if is_beside else ALIKE) and not is_neighbour:
            alike.append(_Window(likeness, at, " ".join(text for text, _ in window), own, is_beside))
    on_topic = {
        one.at: len(asked.intersection(terms(f"{document[one.at - 1][0] if one.at else ''} {one.text}")))
        for one in alike
    }
    for one in sorted(alike, key=lambda one: -one.likeness):
        rivals = (on_topic[at] for at in on_topic if abs(at - one.at) >= count)
        best_rival = max(rivals, default=None)
        if best_rival is None:
            fits = one.is_beside or not _drops(asked, old.text, one.text)
        else:
            # Among rows that look alike, the place or the question has to single one out.
            fits = (one.is_beside or on_topic[one.at] > best_rival) and not _drops(asked, old.text, one.text)
        if fits and one.quote not in old.nearby and not _is_known(one.quote, quote, others):
            return one.text
    return None


def _is_known(new: str, old: str, others: Collection[str]) -> bool:
    return any(other != old and other in new and fuzz.ratio(other, old) >= ALIKE for other in others)


def _drops(asked: set[str], old: str, new: str) -> bool:
    """Return whether the new words lack something that the question asks about.

    "Plan B costs $20" is then no edit of "Plan C costs $10", but a neighbour of a sentence that was deleted.
    """
    return bool(asked.intersection(terms(old)).difference(terms(new)))
