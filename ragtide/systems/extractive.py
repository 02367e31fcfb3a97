"""The `extractive` generator: a baseline that quotes the best one or two sentences, or declines."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from ragtide.calls.server import Server
from ragtide.language.citations import MOST, without_marks
from ragtide.language.declines import decline
from ragtide.language.sentences import sentences
from ragtide.language.words import terms
from ragtide.records import Context, SystemInput, SystemOutput, Turn
from ragtide.suite.settings import Generator
from ragtide.suite.systems import GENERATORS, SystemKind

_ENOUGH = 0.4
"""Some passage must hold this share of the question's words."""
_WORTH_ADDING = 0.25
"""A second sentence must add this share of the question's weight."""
_HEADING = re.compile(r"^#+ .*$", re.MULTILINE)


class Extractive:
    server = Server("The extractive generator")

    async def __call__(self, given: SystemInput) -> SystemOutput:
        return SystemOutput(extract(given.question, given.history, given.contexts or ()))


def extract(question: str, history: Sequence[Turn], contexts: Sequence[Context]) -> str:
    asked = set(terms(question))
    # A follow-up such as "And abroad?" leans on the question before it.
    earlier = set(terms(history[-1].question)) - asked if history else set()
    passages = [set(terms(context.text)) for context in contexts]
    candidates = [
        (rank, sentence, set(terms(sentence)))
        for rank, context in enumerate(contexts, start=1)
        # A passage's own footnote marks would be read as citations.
        for sentence in sentences(without_marks(_HEADING.sub("", context.text), [context] * MOST))
    ]
    if not candidates or not asked or max(_share(asked, words) for words in passages) < _ENOUGH:
        return decline(question)
    counts = Counter(word for _, _, words in candidates for word in words)
    weights = {
        w: math.log(1 + len(candidates) / (1 + counts[w])) * (1 if w in asked else 0.4)
        for w in asked | earlier
    }

    def weight(words: set[str]) -> float:
        # A plain sum depends on the set's order, and would break ties differently on each run.
        return math.fsum(weights[word] for word in words & weights.keys())

    first = max(candidates, key=lambda c: weight(c[2]) + weight(passages[c[0] - 1]) / 2)
    second = max((c for c in candidates if c[0] == first[0]), key=lambda c: weight(c[2] - first[2]))
    chosen = [first, second] if weight(second[2] - first[2]) >= _WORTH_ADDING * weight(asked) else [first]
    return " ".join(f"{sentence} [{rank}]" for rank, sentence, _ in sorted(chosen, key=candidates.index))


def _share(asked: set[str], found: set[str]) -> float:
    # Pairs of Chinese characters often straddle two words, so they rank sentences but do not count here.
    words = {word for word in asked if word.isascii() or len(word) != 2} or asked
    return len(words & found) / len(words)


GENERATORS.add("extractive", SystemKind(Generator, lambda *_: Extractive(), is_free=True))
