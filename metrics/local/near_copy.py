"""What differs where a claim nearly copies a sentence. Shared words are blind to such a change."""

from collections.abc import Set
from difflib import SequenceMatcher

import regex

from ragtide.language.words import is_chinese
from ragtide.metrics.local.denial import negated
from ragtide.metrics.local.fitted import Features
from ragtide.metrics.local.quantities import in_figures
from ragtide.metrics.local.wording import clauses, share, wording, words

_OR = regex.compile(
    r"\beither\b|\bor\b(?! (?:more|less|fewer|over|under|above|below|\w+er)\b)|或(?!以[上下])|其中一|任一"
)
_AND = regex.compile(r"\b(?:and|both)\b|[且和及并]|同时")


def difference_features(claim: str, sentence: str, elsewhere: Set[str]) -> Features:
    """Compare a claim with its nearest sentence. `elsewhere` are the words of all the evidence."""
    claim, sentence = in_figures(claim), in_figures(sentence)
    said, source = words(claim), words(sentence)
    copied = share(said, source)
    new, old = wording(claim).split(), wording(sentence).split()
    replaced = borrowed = moved = 0.0
    for change, start, end, old_start, old_end in SequenceMatcher(
        None, new, old, autojunk=False
    ).get_opcodes():
        put, taken = words(" ".join(new[start:end])), words(" ".join(old[old_start:old_end]))
        if change != "replace" or not (put and taken) or max(len(put), len(taken)) > 4:
            continue
        if put <= source and taken <= said:
            moved = 1
        elif not put <= source and not taken <= said:
            replaced, borrowed = 1, max(borrowed, put <= elsewhere)
    return {
        "copied": copied,
        "word_replaced": replaced * copied**2,
        "word_from_elsewhere": borrowed * copied**2,
        "words_swapped": moved * copied**2,
        "choice_differs": (_offers_choice(claim) != _offers_choice(sentence))
        * _joins(claim, sentence)
        * copied,
        "negation_differs": max(_negation(clause, sentence) for clause in clauses(claim)),
    }


def _offers_choice(text: str) -> bool:
    return bool(_OR.search(text))


def _joins(*texts: str) -> bool:
    """Return whether the text without an "or" has an "and"."""
    return any(_AND.search(text) and not _offers_choice(text) for text in texts)


def _negation(clause: str, sentence: str) -> float:
    """Return how much of the clause is copied from one of the opposite polarity."""
    if is_chinese(clause) != is_chinese(sentence):
        return (negated(clause) != negated(sentence)) / 2
    closest = max(clauses(sentence), key=lambda other: share(words(clause), words(other)))
    is_opposite = negated(clause) != negated(closest) and negated(clause) != negated(sentence)
    is_dropped = negated(closest) and not negated(clause)
    return (is_opposite or is_dropped) * share(words(clause), words(closest)) ** 2
