"""The sentences against which claims are checked, and the few of them that bear on one claim."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import regex

from ragtide.language.words import fold, terms
from ragtide.metrics.local.claims import pieces
from ragtide.metrics.local.meaning import vectors
from ragtide.metrics.local.quantities import implied
from ragtide.models.onnx.runtime import Floats

_TOKEN = regex.compile(r"\p{Han}|(?:(?<!\w)-)?\d+(?:[.,]\d+)*|[^\W\d\p{Han}]+|[%$€£¥<>+#]")
# Spreadsheets write the reference 12 as 12.0.
_NO_FRACTION = regex.compile(r"(?<=(?<![\d.])\d+)\.0(?!\.?\d)")
_PAIR = regex.compile(r"\p{Han}{2}")
_MOST = 3
_POSTINGS = 200


def wording(text: str) -> str:
    """Return the words alone, spaced so that a substring test matches only whole words."""
    return f" {' '.join(_TOKEN.findall(_NO_FRACTION.sub('', fold(text))))} "


def share(text: str, known: set[str], *, pairs: bool = True) -> float:
    """Return the share of the text's terms that are known.

    Pairs of Chinese characters also tell their order.
    """
    wanted = {term for term in terms(text) if pairs or not _PAIR.fullmatch(term)}
    return len(wanted & known) / len(wanted) if wanted else 0.0


class Evidence:
    """Texts, indexed by sentence."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.sentences = [piece for text in dict.fromkeys(texts) for piece in pieces(text)]
        self._wordings = [wording(sentence) for sentence in self.sentences]
        self.wordings = {words for words in self._wordings if words.strip()}
        self.numbers = implied("\n".join(texts))
        self._terms = [set(terms(sentence)) for sentence in self.sentences]
        self._places: dict[str, list[int]] = defaultdict(list)
        for place, found in enumerate(self._terms):
            for term in found:
                self._places[term].append(place)
        self.terms = set(self._places)

    def by_words(self, claim: str) -> list[int]:
        """Return up to three sentences, each adding the most of the claim's words that the others lack."""
        wanted = set(terms(claim)) & self.terms
        chosen: list[int] = []
        while wanted and len(chosen) < _MOST:
            # Words that are everywhere cannot single out a sentence, and would make the search quadratic.
            hits = Counter(place for term in wanted for place in self._places[term][:_POSTINGS])
            best = min(hits, key=lambda p: (-len(wanted & self._terms[p]), len(self._terms[p]), p))
            chosen.append(best)
            wanted -= self._terms[best]
        return chosen

    def by_meaning(self, claim: str) -> list[int]:
        """Return the two sentences closest in meaning, the closest first."""
        return list(np.argsort(-(self._vectors @ vectors([claim])[0]), kind="stable")[:2].tolist())

    def naming(self, span: str) -> list[int]:
        """Return the positions of the sentences that hold the span word for word."""
        words = wording(span)
        return [place for place, found in enumerate(self._wordings) if words in found]

    def around(self, span: str) -> str:
        """Return the sentences that hold the span, each with the next one, which may take it back."""
        return self.text(place + step for place in self.naming(span) for step in (0, 1))

    def text(self, places: Iterable[int]) -> str:
        return " ".join(self.sentences[place] for place in sorted(set(places)) if place < len(self.sentences))

    @cached_property
    def _vectors(self) -> Floats:
        return vectors(self.sentences)
