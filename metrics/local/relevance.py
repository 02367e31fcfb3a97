"""Whether a passage is on the subject of a question, by shared words and closeness in meaning."""

import regex

from ragtide.language.words import fold, is_chinese, length
from ragtide.metrics.local.evidence import Evidence, share
from ragtide.metrics.local.finding import MIN_MARGIN, Finding
from ragtide.metrics.local.meaning import closeness
from ragtide.records import Case

_BIAS, _WORDS, _MEANING = -4.3, 3.0, 6.0
_USUAL_SHARE = 0.6
_POINTS_BACK = regex.compile(
    r"\b(?:it|its|that|this|they|them|their|those|these|he|she|his|her|one)\b|^(?:and|what about|how about)\b"
    r"|[它他她那这]|呢\W*$"
)


def antecedent(case: Case) -> str:
    """Return the previous question if this one cannot be understood alone, else an empty string."""
    leaning = length(case.question) < 4 or _POINTS_BACK.search(fold(case.question))
    return case.history[-1].question if case.history and leaning else ""


def standalone(case: Case) -> str:
    return f"{earlier} {case.question}" if (earlier := antecedent(case)) else case.question


def relevance(question: str, passage: str) -> Finding:
    """Return a finding on the passage's relevance, quoting the sentence that bears most on the question."""
    evidence = Evidence([passage])
    if not evidence.sentences:
        return Finding(MIN_MARGIN, passage)
    foreign = is_chinese(question) != is_chinese(passage)
    places = [] if foreign else evidence.by_words(question)
    sentence = evidence.text((places or evidence.by_meaning(question))[:1])
    meaning = float(closeness(question, [passage, sentence]).max())
    # Two languages share no words, which must not count against the passage.
    words = _USUAL_SHARE if foreign else share(question, evidence.terms)
    return Finding(_BIAS + _WORDS * words + _MEANING * meaning, sentence)


def best_sentences(question: str, passages: list[str]) -> list[str]:
    """Return, from each relevant passage, the sentence that bears most on the question."""
    findings = sorted((relevance(question, passage) for passage in passages), reverse=True)
    return [finding.text for finding in findings if finding.margin >= 0]
