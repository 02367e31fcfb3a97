"""A labelled row as the features that the local judge would compute for it, and each feature's direction."""

from collections.abc import Callable
from typing import NamedTuple

from ragtide.metrics.local import methods
from ragtide.metrics.local.correctness import compared, nearest_reference, plain_finding
from ragtide.metrics.local.evidence import Evidence
from ragtide.metrics.local.fitted import Features, Weights
from ragtide.metrics.local.refusal import refusal_features
from ragtide.metrics.local.relevance import relevance_features
from ragtide.metrics.local.support import is_copy, support_features, to_check
from ragtide.records import Case

Parts = list[Features] | float | None
"""A row has features, or a margin that needs no model. It has None if the metric does not apply."""


def _faithfulness(case: Case, weights: Weights) -> Parts:
    evidence = Evidence.of(case.passages)
    found = methods.reading(case, weights, evidence)
    if not (found.claims and evidence.statements) or methods.only_declines(case, found, weights):
        return None
    checked = [
        claim
        for claim in to_check(found, evidence, case.question)
        if not is_copy(claim, evidence, case.question)
    ]
    return [support_features(claim, evidence, case.question, len(checked)) for claim in checked] or 1.0


def _correctness(case: Case, weights: Weights) -> Parts:
    answer = case.answer or ""
    if methods.only_declines(case, methods.reading(case, weights), weights):
        return -1.0
    reference = nearest_reference(case.question, list(case.references), answer)
    if plain := plain_finding(case.question, reference, answer):
        return plain.margin
    return [compared(case.question, reference, answer, weights.kinds).features()]


def _relevance(case: Case, _: Weights) -> Parts:
    each = (Evidence.of([passage]) for passage in case.passages)
    return [relevance_features(case.question, evidence) for evidence in each if evidence.statements] or None


def _refusal(case: Case, weights: Weights) -> Parts:
    return [refusal_features(methods.reading(Case(case.question, case.answer), weights))]


def _signs(rising: str, falling: str, free: str) -> dict[str, int]:
    return {name: sign for names, sign in ((rising, 1), (falling, -1), (free, 0)) for name in names.split()}


class Metric(NamedTuple):
    model: str
    parts: Callable[[Case, Weights], Parts]
    signs: dict[str, int]
    penalty: float
    by_best: bool = False


_DIFFERENCES = (
    "surely_contradicted number_absent count_absent unit_differs bound_differs number_of_another "
    "word_replaced word_from_elsewhere words_swapped negation_differs choice_differs"
)
METRICS = {
    "refusal": Metric(
        "refusal",
        _refusal,
        _signs(
            "declining missing unwilling opens_unwilling opens_declining declining_share only_declines",
            "states opens_stating",
            "claims",
        ),
        penalty=3e-4,
    ),
    "faithfulness": Metric(
        "support",
        _faithfulness,
        _signs(
            "entailed entailed_by_several entailed_at_best close_in_meaning verbatim number_confirmed among",
            f"{_DIFFERENCES} contradicted contradicted_by_several new_words new_share new_to_premise "
            "unasserted new_words_of_many new_long_claim unmatched unmatched_part "
            "new_clause literal_absent beside_question is_claim",
            "size is_foreign is_chinese copied",
        ),
        penalty=1e-4,
    ),
    "correctness": Metric(
        "agreement",
        _correctness,
        _signs(
            "entailed entails close_in_meaning translated verbatim spelt_within given first_part_given "
            "every_part_given adds_nothing same_yes_or_no number_confirmed",
            f"{_DIFFERENCES} contradicted contradicts denied name_absent number_replaced unmatched",
            "size answer_size is_foreign is_chinese copied",
        ),
        penalty=3e-4,
    ),
    "context_relevance": Metric(
        "relevance",
        _relevance,
        _signs(
            "ranked ranked_in_context entailed asked_words asked_words_in_sentence",
            "",
            "size is_open is_foreign is_chinese",
        ),
        penalty=3e-4,
        by_best=True,
    ),
}
"""Refusal comes first, because the others leave out the answers that decline."""
