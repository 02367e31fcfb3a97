"""The statements against which claims are checked, and the few of them that bear on one claim."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence, Set
from functools import cached_property

import numpy as np

from ragtide.metrics.local.meaning import closeness
from ragtide.metrics.local.quantities import Mention, mentions
from ragtide.metrics.local.statements import Statement, statements
from ragtide.metrics.local.wording import share, wording, words

_MOST = 3
_POSTINGS = 200
_SHORT = 8
_COMPARED = 4
"""Only this many statements are embedded for a claim, unless it is a paraphrase of one among `_FEW`."""
_FEW = 12


class Evidence:
    """Statements, indexed by their words."""

    def __init__(self, found: Sequence[Statement], source: str = "") -> None:
        self.statements = found
        self.source = source or "\n".join(one.text for one in found)
        self._words = [words(one.with_lead) for one in found]
        self._places: dict[str, list[int]] = defaultdict(list)
        for place, own in enumerate(self._words):
            for word in own:
                self._places[word].append(place)
        self.words = set(self._places)

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Evidence":
        texts = list(dict.fromkeys(texts))
        return cls([one for text in texts for one in statements(text)], "\n".join(texts))

    @cached_property
    def wordings(self) -> set[str]:
        return {wording(one.text) for one in self.statements} - {wording("")}

    @cached_property
    def wording(self) -> str:
        return "".join(wording(one.text) for one in self.statements)

    @cached_property
    def mentions(self) -> list[Mention]:
        return [mention for one in self.statements for mention in mentions(one, implied=True)]

    def by_words(self, wanted: Set[str]) -> list[int]:
        """Return up to three statements, each adding the most of the words that the others lack."""
        wanted, chosen = wanted & self.words, list[int]()
        while wanted and len(chosen) < _MOST:
            chosen.append(self._ranked(wanted)[0])
            wanted = wanted - self._words[chosen[-1]]
        return chosen

    def nearest(self, text: str, asked: Set[str] = frozenset()) -> tuple[int, float]:
        """Return the statement that is closest in words and meaning, and its closeness in meaning."""
        wanted = words(text)
        shared = self._ranked(wanted & self.words)[:_COMPARED]
        is_paraphrase = not shared or len(wanted & self._words[shared[0]]) < len(wanted) / 2
        places = shared
        if is_paraphrase and (len(self.statements) <= _FEW or len(shared) < _COMPARED):
            places = list(range(len(self.statements)))
        meanings = closeness(text, [self.statements[place].with_lead for place in places])
        shares = np.array([len(wanted & self._words[place]) / (len(wanted) or 1) for place in places])
        # An answer leaves much to the question, as in "It takes a week."
        hints = np.array([share(asked, self._words[place]) for place in places])
        best = int(np.argmax(meanings + shares + hints / 3))
        return places[best], float(meanings[best])

    def around(self, place: int, wanted: Set[str], asked: Set[str]) -> list[int]:
        """Return the statement with up to two more that give the rest of these words, or its subject."""
        # One Chinese character, or one word far from the statement, is shared by chance.
        rest = {word for word in wanted - self._words[place] if len(word) > 1 or word.isdigit()}
        more = [
            other
            for other in self.by_words(rest)
            if abs(other - place) <= 2 or len(rest & self._words[other]) > 1
        ]
        on_question = [other for other in self.by_words(asked)[:1] if other != place]
        fallback = on_question or [place - 1]
        # A short claim often leaves its subject out.
        count = min(2, len(more) + (len(wanted) < _SHORT)) or 1
        return [place, *list(dict.fromkeys([*more, *fallback]))[:count]]

    def naming(self, span: str) -> list[int]:
        """Return the positions of the statements that hold the span word for word."""
        return [place for place, one in enumerate(self.statements) if wording(span) in wording(one.text)]

    def text(self, places: Iterable[int], headed: bool = False) -> str:
        """Return these statements in their order, each lead-in once."""
        chosen = [
            self.statements[place] for place in sorted(set(places)) if 0 <= place < len(self.statements)
        ]
        parts = []
        for one in chosen:
            heading = one.text if one.kind == "heading" else one.heading * headed
            parts += [heading and f"{heading}:", one.lead, one.text * (one.kind != "heading")]
        return " ".join(dict.fromkeys(filter(None, parts)))

    def _ranked(self, wanted: Set[str]) -> list[int]:
        # Words that are everywhere cannot single out a statement, and would make the search quadratic.
        hits = Counter(place for word in wanted for place in self._places[word][:_POSTINGS])
        return sorted(hits, key=lambda p: (-len(wanted & self._words[p]), len(self._words[p]), p))
