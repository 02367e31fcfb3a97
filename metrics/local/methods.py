"""Step 3: each metric's judgment, from the fitted models' findings on single statements."""

from collections.abc import Iterable
from dataclasses import replace

from ragtide.metrics.local.alternatives import at_bars
from ragtide.metrics.local.claim_recall import is_long, recall_of
from ragtide.metrics.local.claims import Claim, Reading, read
from ragtide.metrics.local.correctness import as_evidence, compared, nearest_reference, plain_finding, points
from ragtide.metrics.local.evidence import Evidence
from ragtide.metrics.local.finding import MAX_MARGIN, MIN_MARGIN, Finding, all_of, most_of
from ragtide.metrics.local.fitted import Weights
from ragtide.metrics.local.reasons import opening, quoted, reason
from ragtide.metrics.local.reference import agreement_features, is_span, stance
from ragtide.metrics.local.refusal import refusal_features
from ragtide.metrics.local.relevance import antecedent, best_sentence, relevance_features, standalone
from ragtide.metrics.local.support import is_copy, support_features, to_check
from ragtide.metrics.local.wording import clauses, is_frame, share, size, words
from ragtide.metrics.local.yes_no import is_bare
from ragtide.records import Case, Judgment

PASS, FAITHFUL, DECLINED = 0.75, 0.8, 0.5
"""These are the metrics' default thresholds, on which a margin of 0 falls."""
_CONFLICTS = ("surely_contradicted", "unit_differs", "bound_differs", "words_swapped", "unasserted")
_TRIED = 3
"""A cited passage is checked against this many statements of the answer."""


def reading(case: Case, weights: Weights, evidence: Evidence | None = None) -> Reading:
    """Read the answer. What it copies from a reference or a passage is a claim, however it sounds."""
    known = Evidence.of(case.references).wording if case.answerable else ""
    return read(case.answer or "", weights.kinds, known + (evidence.wording if evidence else ""))


def declining(found: Reading, weights: Weights) -> Finding:
    return Finding(weights.refusal(refusal_features(found)), "")


def only_declines(case: Case, found: Reading, weights: Weights) -> bool:
    """Return whether the answer declines. One that goes on to state several facts is judged on those."""
    # "No, that would be unlawful." is an answer, and "No, I have nothing on that." is none.
    says_no = found.opens_with_yes_or_no and refusal_features(found)["missing"] < 0.5
    return declining(found, weights).margin >= 0 and not (
        case.answerable and (len(found.claims) > 1 or says_no)
    )


def refusal(case: Case, weights: Weights) -> Judgment:
    found = declining(reading(case, weights), weights)
    return Judgment(found.value(DECLINED), reason(case, "declined" if found.margin >= 0 else "attempted"))


def context_relevance(case: Case, weights: Weights) -> Judgment:
    parts = tuple(_relevance(case, passage, weights).value(PASS) for passage in case.passages)
    ranks = ", ".join(str(rank) for rank, part in enumerate(parts, 1) if part >= PASS)
    said = reason(case, "relevant" if ranks else "irrelevant", ranks)
    return Judgment(sum(parts) / len(parts), said, parts=parts)


def context_coverage(case: Case, weights: Weights) -> Judgment:
    evidence = Evidence.of(case.passages)
    each = (_recall(case.question, reference, evidence, weights) for reference in _references(case))
    return _judgment(case, *_best(each), "covered", "uncovered")


def faithfulness(case: Case, weights: Weights, good: str = "supported", bad: str = "unsupported") -> Judgment:
    if not (findings := _grounded(case, weights)):
        return Judgment(None, reason(case, "empty"))
    return _judgment(case, all_of(findings, FAITHFUL), findings, good, bad)


def citation_coverage(case: Case, weights: Weights) -> Judgment:
    return faithfulness(case, weights, "cited", "uncited")


def citation_precision(case: Case, weights: Weights) -> Judgment:
    found = reading(case, weights, Evidence.of(case.passages))
    if not (found.claims or found.opens_with_yes_or_no):
        return Judgment(None, reason(case, "empty"))
    parts = tuple(float(_backs(passage, found, case, weights)) for passage in case.passages)
    # Passages are quoted, not numbered: a place among the cited ones is not the number in the answer's mark.
    idle = [opening(passage) for passage, part in zip(case.passages, parts, strict=True) if not part]
    said = reason(case, "idle", quoted(case, idle)) if idle else reason(case, "backing")
    return Judgment(sum(parts) / len(parts), said, parts=parts)


def correctness(case: Case, weights: Weights) -> Judgment:
    if not case.references:
        return _correct_by_passages(case, weights)
    question, answer = case.question, case.answer or ""
    reference = nearest_reference(question, list(case.references), answer)
    if plain := plain_finding(question, reference, answer):
        findings = [plain]
    else:
        both = compared(question, reference, answer, weights.kinds)
        features = both.features()
        conflict = features["surely_contradicted"] > 0.5
        findings = [Finding(weights.agreement(features), both.main.statement.with_lead, conflict)]
        # The rest of the reference may be left out, but not changed.
        retold = (one for one in both.others if share(words(one.statement.text), both.evidence.words) >= 0.5)
        findings += (
            found for one in retold if (found := _support(one, both.evidence, question, weights)).conflict
        )
    bad = "conflicts" if any(finding.conflict for finding in findings) else "omits"
    return _judgment(case, all_of(findings, PASS), findings, "agrees", bad)


def completeness(case: Case, weights: Weights) -> Judgment:
    question, answer = case.question, case.answer or ""

    def findings(reference: str) -> list[Finding]:
        plain = plain_finding(question, reference, answer)
        # A bare yes gives only a part of "Yes, within 30 days."
        if plain and (plain.margin < 0 or is_bare(reference) or not is_bare(answer)):
            return [plain]
        evidence = as_evidence(answer, weights.kinds, reference)
        if is_long(reference):
            return [recall_of(point.statement, evidence) for point in points(reference, weights.kinds)]
        return _recall(question, reference, evidence, weights, fully=bool(case.references))

    # Without a reference, the sentence that best answers the question stands in for one.
    if not (references := _references(case) or _best_sentences(case, weights)):
        return Judgment(0.0, reason(case, "irrelevant"))
    return _judgment(case, *_best(map(findings, references)), "complete", "omits")


def _support(claim: Claim, evidence: Evidence, question: str, weights: Weights, among: int = 1) -> Finding:
    text = claim.statement.text
    if not evidence.statements:
        return Finding(MIN_MARGIN, text)
    if is_copy(claim, evidence, question):
        return Finding(MAX_MARGIN, text)
    features = support_features(claim, evidence, question, among)
    margin = weights.support(features)
    # The model also calls unrelated sentences contradictory, which must not count as a conflict.
    is_alike = features["copied"] >= 0.5 or features["close_in_meaning"] >= 0.6
    differs = max(features[name] for name in _CONFLICTS) > 0.5
    return Finding(margin, text, margin < 0 and is_alike and differs)


def _grounded(case: Case, weights: Weights) -> list[Finding]:
    evidence = Evidence.of(case.passages)
    found = reading(case, weights, evidence)
    if not found.claims and found.opens_with_yes_or_no:
        return [stance(case.question, case.answer or "", evidence)]
    claims = to_check(found, evidence, case.question)
    among = sum(not is_copy(claim, evidence, case.question) for claim in claims)
    return [_support(claim, evidence, standalone(case), weights, among) for claim in claims]


def _recall(
    question: str, reference: str, evidence: Evidence, weights: Weights, fully: bool = True
) -> list[Finding]:
    """Return a finding for each point of the reference. Unless `fully`, a part of a point is enough."""
    if is_bare(reference) or not evidence.statements:
        return [stance(question, reference, evidence)]

    def finding(point: Claim) -> Finding:
        found = Finding(MIN_MARGIN, point.statement.text)
        if not is_span(reference):
            found = _support(point, evidence, question, weights)
            # A terse answer leaves to the question what a full sentence repeats.
            if found.conflict or found.margin >= MAX_MARGIN or len(evidence.statements) > 2:
                return found
        features = agreement_features(question, point.statement, evidence, False)
        lacks_a_part = fully and features["every_part_given"] < 0.25 and features["entailed"] < 0
        return max(
            found, found._replace(margin=min(weights.agreement(features), -1 if lacks_a_part else MAX_MARGIN))
        )

    return list(map(finding, points(reference, weights.kinds)))


def _relevance(case: Case, passage: str, weights: Weights) -> Finding:
    evidence = Evidence.of([passage])
    if not evidence.statements:
        return Finding(MIN_MARGIN, passage)
    return Finding(weights.relevance(relevance_features(case.question, evidence, antecedent(case))), passage)


def _best_sentences(case: Case, weights: Weights) -> list[str]:
    """Return the sentence that bears most on the question, from each passage that comes near to answering."""
    near = (text for text in case.passages if _relevance(case, text, weights).margin > MIN_MARGIN)
    each = (Evidence.of([text]) for text in near)
    return [evidence.text([best_sentence(standalone(case), evidence)[1]]) for evidence in each]


def _correct_by_passages(case: Case, weights: Weights) -> Judgment:
    if not (findings := _grounded(case, weights)):
        return Judgment(0.0, reason(case, "empty"))
    if (value := all_of(findings, PASS)) >= PASS:
        # A true quotation about something else is no correct answer.
        evidence = Evidence.of(case.passages)
        sources = evidence.text(evidence.nearest(finding.text)[0] for finding in findings)
        if (aim := _relevance(case, f"{case.answer}\n{sources}", weights)).margin <= MIN_MARGIN:
            return Judgment(aim.value(PASS), reason(case, "beside"))
    return _judgment(case, value, findings, "supported", "unsupported")


def _backs(passage: str, found: Reading, case: Case, weights: Weights) -> bool:
    """Return whether the passage supports one of the few statements or clauses that are closest to it."""
    evidence, question = Evidence.of([passage]), standalone(case)
    if not (found.claims and evidence.statements):
        return stance(question, case.answer or "", evidence).margin >= 0
    # One sentence may join the facts of several passages.
    halves = [
        Claim(replace(claim.statement, text=clause))
        for claim in found.claims
        for clause in clauses(claim.statement.text)
        if clause != claim.statement.text and size(clause) >= 2 and not is_frame(clause)
    ]
    stated = sorted([*found.claims, *halves], key=lambda one: -evidence.nearest(one.statement.text)[1])
    return any(_support(claim, evidence, question, weights).margin >= 0 for claim in stated[:_TRIED])


def _references(case: Case) -> list[str]:
    return [answer for reference in case.references for answer in at_bars(reference)]


def _best(each: Iterable[list[Finding]]) -> tuple[float, list[Finding]]:
    """Return the value and findings of the reference that fares best."""
    results = []
    for findings in each:
        results.append((most_of(findings, PASS), findings))
        if results[-1][0] == 1:
            break
    return max(results, key=lambda result: result[0])


def _judgment(case: Case, value: float, findings: list[Finding], good: str, bad: str) -> Judgment:
    failed = [finding.text for finding in sorted(findings) if finding.margin < 0]
    return Judgment(value, reason(case, bad, quoted(case, failed)) if failed else reason(case, good))
