"""The sentences against which claims are checked, and the few of them that bear on one claim."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import regex

from ragtide.language.words import fold, terms
from ragtide.providers.local.claims import pieces
from ragtide.providers.local.meaning import vectors
from ragtide.providers.local.network import Floats
from ragtide.providers.local.quantities import implied

_TOKEN = regex.compile(r"\p{Han}|(?:(?<!\w)-)?\d+(?:[.,]\d+)*|[^\W\d\p{Han}]+|[%$€£¥<>+#]")
_MOST = 3
_POSTINGS = 200


def wording(text: str) -> str:
    """The words alone, spaced so that a substring test matches only whole words."""
    return f" {' '.join(_TOKEN.findall(fold(text)))} "


class Evidence:
    """Texts, indexed by sentence."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.sentences = [piece for text in dict.fromkeys(texts) for piece in pieces(text)]
        self.wordings = {wording(sentence) for sentence in self.sentences}
        self.numbers = implied("\n".join(texts))
        self._terms = [set(terms(sentence)) for sentence in self.sentences]
        self._places: dict[str, list[int]] = defaultdict(list)
        for place, found in enumerate(self._terms):
            for term in found:
                self._places[term].append(place)
        self.terms = set(self._places)

    def by_words(self, claim: str) -> list[int]:
        """Up to three sentences, each adding the most of the claim's words that those before it lack."""
        wanted, chosen = set(terms(claim)) & self.terms, []
        while wanted and len(chosen) < _MOST:
            # Words that are everywhere cannot single out a sentence, and would make the search quadratic.
            hits = Counter(place for term in wanted for place in self._places[term][:_POSTINGS])
            best = min(hits, key=lambda p: (-len(wanted & self._terms[p]), len(self._terms[p]), p))
            chosen.append(best)
            wanted -= self._terms[best]
        return chosen

    def by_meaning(self, claim: str) -> list[int]:
        """The two sentences closest in meaning, the closest first."""
        return list(np.argsort(-(self._vectors @ vectors([claim])[0]), kind="stable")[:2].tolist())

    def text(self, places: Iterable[int]) -> str:
        return " ".join(self.sentences[place] for place in sorted(set(places)))

    @cached_property
    def _vectors(self) -> Floats:
        return vectors(self.sentences)
