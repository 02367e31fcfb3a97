"""Whether a text gives what a reference answer says. A reference is a yes or no, a span, or sentences."""

import regex

from ragtide.language.words import is_chinese, length, terms
from ragtide.metrics.local.claims import claims, clauses
from ragtide.metrics.local.denial import denies, negated
from ragtide.metrics.local.evidence import Evidence, share, wording
from ragtide.metrics.local.finding import MAX_MARGIN, MIN_MARGIN, Finding, log_odds
from ragtide.metrics.local.meaning import closeness
from ragtide.metrics.local.quantities import implied, missing
from ragtide.metrics.local.support import support
from ragtide.metrics.local.yes_no import is_bare, yes_or_no
from ragtide.models.onnx.entailment import infer

_BIAS, _WORDS, _FORWARD, _BACKWARD = -0.56, 2.3, 0.18, 0.12
_SLASHED = regex.compile(r"\d/\d")
_WHO = regex.compile(r"^who\b(?! (?:do|does|did|is|are|was|were)\b)|[谁誰]", regex.IGNORECASE)


def reference_recall(question: str, reference: str, evidence: Evidence, *, fully: bool) -> list[Finding]:
    """Return a finding for each claim of the reference. Unless `fully`, a claim's main point is enough."""
    if not evidence.sentences:
        return [Finding(MIN_MARGIN, reference)]
    if is_bare(reference):
        return [stance(question, reference, evidence)]
    if is_span(reference):
        return [_span(question, reference, evidence, fully)]
    return [_sentence(question, claim, evidence, fully) for claim in claims(reference) or [reference]]


def is_span(text: str) -> bool:
    """Return whether the text is a name, a number or a phrase, which needs the question to make sense."""
    return length(text) <= (2 if text.rstrip().endswith((".", "。", "!", "！")) else 8)


def stance(question: str, reply: str, evidence: Evidence) -> Finding:
    """Return a finding on whether the evidence agrees with a bare yes or no to the question."""
    if not evidence.sentences:
        return Finding(MIN_MARGIN, reply)
    premise = evidence.text(evidence.by_words(question)[:1] or evidence.by_meaning(question)[:1])
    inference = infer(premise, question.rstrip("?？吗嗎 "))
    agreeing = inference.entailed if yes_or_no(reply) else inference.contradicted
    return Finding(log_odds(agreeing) + 1, reply)


def _span(question: str, span: str, evidence: Evidence, fully: bool) -> Finding:
    naming = [place for place in evidence.naming(span) if not missing(span, implied(evidence.text([place])))]
    if naming:
        return _named(question, span, naming, evidence)
    places = evidence.by_words(span)[:1] or evidence.by_meaning(span)[:1]
    text = evidence.text([*evidence.by_words(question)[:1], *places])
    nearest = evidence.text(places)
    if missing(span, evidence.numbers) and missing(nearest, implied(f"{question} {span}")):
        return Finding(MIN_MARGIN, span, conflict=True)
    # Part of a name may do for the name, but 4 is no part of the answer 3/4.
    if _SLASHED.search(span) and share(span, evidence.terms) and missing(span, evidence.numbers):
        return Finding(MIN_MARGIN, span)
    given = _given(question, span, evidence)
    if given >= 0.5 and infer(nearest, span).contradicted > 0.9:
        return Finding(MIN_MARGIN, span, conflict=True)
    forward = infer(_reply(question, text), _reply(question, span)).entailed
    if fully and forward < 0.5 and _lacks_a_clause(question, span, evidence):
        return Finding(min(log_odds(forward), -0.5), span)
    if is_chinese(span) != is_chinese(text) and not given:
        # The entailment model knows few names in two languages; their vectors nearly coincide.
        translated = 20 * (float(closeness(span, [nearest])[0]) - 0.9)
        return Finding(max(log_odds(forward), translated), span)
    backward = infer(_reply(question, span), _reply(question, text)).entailed
    margin = _BIAS + _WORDS * given + _FORWARD * log_odds(forward) + _BACKWARD * log_odds(backward)
    return Finding(margin, span)


def _named(question: str, span: str, naming: list[int], evidence: Evidence) -> Finding:
    """Check a span that is there word for word, but may be denied or stand in another role."""
    asked = set(terms(question))
    if not negated(question) and denies(evidence.around(span), span):
        return Finding(MIN_MARGIN, span, conflict=True)
    sentence = max(
        (evidence.text([place]) for place in naming), key=lambda text: len(asked & set(terms(text)))
    )
    if wording(sentence) == wording(span):
        return Finding(MAX_MARGIN, span)
    statement, filled = _WHO.subn(lambda _: span.rstrip(".。"), question.rstrip("?？ "), count=1)
    # Roles can only be swapped in a sentence that repeats the question.
    if filled and share(question, set(terms(sentence))) >= 0.5:
        inference = infer(sentence, statement)
    else:
        inference = infer(_reply(question, sentence), _reply(question, span))
    if inference.contradicted > 0.9:
        return Finding(MIN_MARGIN, span, conflict=True)
    return Finding(MAX_MARGIN, span)


def _sentence(question: str, claim: str, evidence: Evidence, fully: bool) -> Finding:
    finding = support(claim, evidence, question)
    if finding.conflict or finding.margin >= MAX_MARGIN or len(evidence.sentences) > 2:
        return finding
    # A terse answer leaves to the question what a full sentence repeats, so it is read the other way round.
    text = evidence.text(range(len(evidence.sentences)))
    given = _given(question, claim, evidence)
    numbers = missing(claim, implied(question))
    central = (
        numbers - missing(claim, evidence.numbers) if numbers else given >= (0.01 if is_span(text) else 0.3)
    )
    if not central or length(text) >= length(claim) or (fully and _lacks_a_clause(question, claim, evidence)):
        return finding
    backward = infer(_reply(question, claim), _reply(question, text)).entailed
    return max(finding, Finding(log_odds(backward), claim))


def _given(question: str, reference: str, evidence: Evidence) -> float:
    """Of the words that the reference adds to the question, return the share that the evidence holds."""
    added = set(terms(reference)) - set(terms(question))
    return len(added & evidence.terms) / len(added) if added else share(reference, evidence.terms)


def _lacks_a_clause(question: str, reference: str, evidence: Evidence) -> bool:
    return any(terms(clause) and _given(question, clause, evidence) < 0.25 for clause in clauses(reference))


def _reply(question: str, text: str) -> str:
    return f"{question.rstrip('?？ ')}? {text}"
