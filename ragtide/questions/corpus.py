"""A folder's documents, searched for quoted words."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import polars as pl

from ragtide.language.quotes import as_quote, find_quote, normal, stands_in
from ragtide.language.sentences import sentences
from ragtide.language.words import terms
from ragtide.records import Document

_AROUND = 300
"""A passage has about this many characters on each side of its quote."""
_OPENING, _BLOCK = 200, 300
_SHORT, _RAREST, _NEAREST = 100, 12, 20
"""Past 100 sentences, a text's 12 rarest terms pick the 20 sentences that are compared with it."""


class Corpus:
    """The documents by source. Quotes are given as `as_quote` returns them, and each text is folded once."""

    def __init__(self, documents: Iterable[Document]) -> None:
        self.texts: dict[str, str] = {}
        for document in documents:
            earlier = self.texts.get(document.source)
            self.texts[document.source] = f"{earlier}\n\n{document.text}" if earlier else document.text
        self._normal: dict[str, str] = {}
        self._sentences: dict[str, list[tuple[str, str]]] = {}
        self._places: dict[str, dict[str, list[int]]] = {}
        self._terms: dict[str, set[str]] = {}
        self._marks: dict[str, list[tuple[int, int]]] = {}

    def normal(self, source: str) -> str:
        if source not in self._normal:
            self._normal[source] = normal(self.texts[source])
        return self._normal[source]

    def holds(self, source: str, quote: str) -> bool:
        return stands_in(quote, self.normal(source))

    def holders(self, quotes: Collection[str]) -> dict[str, list[str]]:
        """Return the sources in which each quote stands, from one pass over all the documents."""
        found: dict[str, list[str]] = defaultdict(list)
        if not (wanted := sorted(set(quotes) - {""})):
            return found
        texts = pl.Series(list(map(self.normal, self.texts)), dtype=pl.String)
        matches = texts.str.extract_many(wanted, overlapping=True).list.unique()
        for source, own in zip(self.texts, matches.to_list(), strict=True):
            for quote in own:
                if self.holds(source, quote):
                    found[quote].append(source)
        return found

    def sentences(self, source: str) -> list[tuple[str, str]]:
        """Return each of the document's sentences, as it is written and as a quote."""
        if source not in self._sentences:
            self._sentences[source] = [(one, as_quote(one)) for one in sentences(self.texts[source])]
        return self._sentences[source]

    def near(self, source: str, text: str) -> Sequence[int]:
        """Return the numbers of the sentences that may be like the text. A short document gives them all."""
        own = self.sentences(source) if text else []
        if len(own) <= _SHORT:
            return range(len(own))
        if source not in self._places:
            self._places[source] = defaultdict(list)
            for number, (sentence, _) in enumerate(own):
                for term in set(terms(sentence)):
                    self._places[source][term].append(number)
        places = filter(None, map(self._places[source].get, dict.fromkeys(terms(text))))
        shared: dict[int, float] = defaultdict(float)
        for numbers in sorted(places, key=len)[:_RAREST]:
            for number in numbers[:_SHORT]:
                shared[number] += 1 / len(numbers)
        return sorted(shared, key=shared.__getitem__, reverse=True)[:_NEAREST]

    def terms(self, source: str) -> set[str]:
        """Return the content words of the document and of its name."""
        if source not in self._terms:
            self._terms[source] = set(terms(f"{source} {self.texts[source]}"))
        return self._terms[source]

    def opening(self, source: str) -> str:
        """Return the start of the document, which tends to say what it is about."""
        return self.texts[source][:_OPENING]

    def passage(self, source: str, quote: str) -> str:
        """Return the document's own text around a quote that stands in it."""
        text, folded = self.texts[source], self.normal(source)
        at = find_quote(quote, folded)
        # Folding moves the characters, so the place is counted from a known one just before it.
        marks = self._marks_of(source)
        folded_mark, mark = marks[max(0, bisect_right(marks, (at, len(text))) - 1)]
        start, around = mark + at - folded_mark, _AROUND
        while True:
            passage = text[max(0, start - around) : start + len(quote) + around]
            if len(passage) == len(text) or stands_in(quote, normal(passage)):
                return passage
            around *= 2

    def _marks_of(self, source: str) -> list[tuple[int, int]]:
        """Return places in the folded text, each with the same place in the document's own."""
        if source not in self._marks:
            text, folded, marks, at = self.texts[source], self.normal(source), [(0, 0)], 0
            for start in range(0, len(text), _BLOCK):
                block = normal(text[start : start + _BLOCK])
                if block and (found := folded.find(block, at, at + len(block) + _BLOCK)) >= 0:
                    marks.append((found, start))
                at = max(at, marks[-1][0]) + max(0, len(block) - 1)
            self._marks[source] = marks
        return self._marks[source]
