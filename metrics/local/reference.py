"""Step 2 for correctness: the features that say whether a text gives what a reference says."""

import math

import regex

from ragtide.language.words import is_chinese, length
from ragtide.metrics.local.denial import denies, negated
from ragtide.metrics.local.evidence import Evidence
from ragtide.metrics.local.finding import MAX_MARGIN, MIN_MARGIN, Finding, log_odds, scaled_odds
from ragtide.metrics.local.fitted import Features
from ragtide.metrics.local.meaning import unmatched
from ragtide.metrics.local.near_copy import difference_features
from ragtide.metrics.local.quantities import in_figures, mentions, number_features, spelt_alike
from ragtide.metrics.local.statements import Statement
from ragtide.metrics.local.wording import clauses, plain, share, size, wording, words
from ragtide.metrics.local.yes_no import yes_or_no
from ragtide.models.onnx.entailment import infer

_CODE_NAME = regex.compile(r"(?a)\b[a-z]+(?:_[a-z]+)+|(?<!\S)--[a-z][a-z-]+|[\w.]+@[\w.]*\w")
"""This matches a setting, an option or a mail address, which has no paraphrase."""


def is_span(text: str) -> bool:
    """Return whether the text is a name, a number or a phrase, which needs the question to make sense."""
    return length(text) <= (2 if text.rstrip().endswith((".", "。", "!", "！")) else 8)


def stance(question: str, reply: str, evidence: Evidence) -> Finding:
    """Return a finding on whether the evidence agrees with a bare yes or no to the question."""
    if not evidence.statements:
        return Finding(MIN_MARGIN, reply)
    if evidence.wordings == {wording(reply)}:
        return Finding(MAX_MARGIN, reply)
    premise = evidence.text([evidence.nearest(question)[0]])
    inference = infer(premise, question.rstrip("?？吗嗎 "), multilingual=True)
    return Finding(log_odds(inference.entailed if yes_or_no(reply) else inference.contradicted) + 1, reply)


def given_share(question: str, reference: str, evidence: Evidence) -> float:
    """Of the words that the reference adds to the question, return the share that the evidence holds."""
    said = words(in_figures(reference))
    return share(said - words(question) or said, evidence.words | words(in_figures(evidence.source[:5000])))


def agreement_features(question: str, point: Statement, evidence: Evidence, same_yes_or_no: bool) -> Features:
    """Return the features of one statement of a reference, against an answer or the passages."""
    expected, asked = point.with_lead, words(question)
    place, meaning = evidence.nearest(expected)
    naming = evidence.naming(point.text)
    place = place if place in naming or not naming else naming[0]
    nearest = evidence.text([place])
    text = evidence.text([place, *evidence.by_words(words(expected) - words(nearest) - asked)[:1]])
    forward, backward = (
        infer(*(_reply(question, side) for side in spelt_alike(*pair)))
        for pair in ((text, expected), (expected, nearest))
    )
    is_foreign = is_chinese(expected) != is_chinese(nearest)
    wanted, lent = mentions(point), mentions(Statement(question))
    numbers = number_features(wanted, [*evidence.mentions, *lent], asked)
    others = [
        one for one in mentions(evidence.statements[place]) if not any(map(one.equals, [*wanted, *lent]))
    ]
    lacking = [one for one in wanted if not any(map(one.equals, [*evidence.mentions, *lent]))]
    is_denied = not negated(question) and denies(
        evidence.text(p + n for p in naming for n in (0, 1)), point.text
    )
    given = given_share(question, expected, evidence)
    parts = [given_share(question, clause, evidence) for clause in clauses(expected) if words(clause)]
    added = words(in_figures(nearest)) - asked
    return {
        "entailed": scaled_odds(forward.entailed),
        "entails": scaled_odds(backward.entailed),
        "contradicted": scaled_odds(forward.contradicted),
        "contradicts": scaled_odds(backward.contradicted),
        "surely_contradicted": min(forward.contradicted, backward.contradicted),
        "close_in_meaning": meaning,
        "unmatched": 2 * unmatched(expected, f"{text} {question}"),
        "translated": is_foreign * meaning**4,
        "verbatim": float(bool(naming) and not is_denied),
        "spelt_within": float(_letters(point.text) in _letters(nearest) and not wanted and not is_denied),
        "given": given,
        "first_part_given": parts[0] if parts else given,
        "every_part_given": min(parts, default=given),
        "adds_nothing": share(added, words(in_figures(expected))),
        "same_yes_or_no": float(same_yes_or_no),
        "name_absent": float(
            any(name not in plain(evidence.source) for name in _CODE_NAME.findall(plain(expected)))
        ),
        "denied": float(is_denied),
        "number_replaced": float(any(one.kind == other.kind for one in lacking for other in others)),
        "size": math.log1p(size(expected)) / 2,
        "answer_size": math.log1p(size(nearest)) / 2,
        "is_foreign": float(is_foreign),
        "is_chinese": float(is_chinese(expected)),
        **numbers,
        **difference_features(expected, nearest, evidence.words),
    }


def _letters(text: str) -> str:
    return wording(text).replace(" ", "")


def _reply(question: str, text: str) -> str:
    return f"{question.rstrip('?？ ')}? {text}"
