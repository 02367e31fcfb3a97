"""A folder's documents, searched for quoted words."""

from collections import defaultdict
from collections.abc import Collection, Iterable

import polars as pl

from ragtide.language.quotes import as_quote, find_quote, normal, stands_in
from ragtide.language.sentences import sentences
from ragtide.records import Document

_AROUND = 300
"""A passage has about this many characters on each side of its quote."""


class Corpus:
    """The documents by source. Quotes are given as `as_quote` returns them, and each text is folded once."""

    def __init__(self, documents: Iterable[Document]) -> None:
        self.texts: dict[str, str] = {}
        for document in documents:
            earlier = self.texts.get(document.source)
            self.texts[document.source] = f"{earlier}\n\n{document.text}" if earlier else document.text
        self._normal: dict[str, str] = {}
        self._sentences: dict[str, list[tuple[str, str]]] = {}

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

    def passage(self, source: str, quote: str) -> str:
        """Return the document's own text around a quote that stands in it."""
        text, folded = self.texts[source], self.normal(source)
        at = find_quote(quote, folded)
        # Folding moves the characters a little, so the place is a guess, and the passage grows until it fits.
        start, around = at * len(text) // max(1, len(folded)), _AROUND
        while True:
            passage = text[max(0, start - around) : start + len(quote) + around]
            if len(passage) == len(text) or stands_in(quote, normal(passage)):
                return passage
            around *= 2
