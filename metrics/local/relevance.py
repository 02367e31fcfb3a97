"""Step 2 for relevance: the features that say whether a passage answers a question."""

import math

import regex

from ragtide.language.words import fold, is_chinese, length
from ragtide.metrics.local.evidence import Evidence
from ragtide.metrics.local.finding import scaled_odds
from ragtide.metrics.local.fitted import Features
from ragtide.metrics.local.wording import share, size, words
from ragtide.models.onnx.entailment import infer
from ragtide.models.onnx.reranker import rank
from ragtide.records import Case

_POINTS_BACK = regex.compile(
    r"\b(?:it|its|that|this|they|them|their|those|these|he|she|his|her|one)\b|^(?:and|what about|how about)\b"
    r"|[它他她那这]|呢\W*$"
)
_ASKING = regex.compile(
    r"\b(?:what|which|who|whom|whose|when|where|why|how)\b|[什甚]么|哪|谁|几|多[少久大长高远重]|何|怎"
)
_FOREIGN = 2.0
"""The reranker rates a pair in two languages about this much lower."""
_USUAL = 0.5
"""A follow-up is no hypothesis, so it is given the entailment of a usual answer."""
_HOPELESS, _PROMISING = -3.0, 0.0
"""Between these log odds the reranker reads more of the passage. Above them the slower model does too."""


def antecedent(case: Case) -> str:
    """Return the previous question if this one cannot be understood alone, else an empty string."""
    leaning = length(case.question) < 4 or _POINTS_BACK.search(fold(case.question))
    return case.history[-1].question if case.history and leaning else ""


def standalone(case: Case) -> str:
    return f"{earlier} {case.question}" if (earlier := antecedent(case)) else case.question


def best_sentence(question: str, evidence: Evidence) -> tuple[float, int, list[int]]:
    """Return the reranker's log odds for the best statement, its position, and those that were tried."""
    places = evidence.by_words(words(question))[:2]
    if share(words(question), evidence.words) < 0.5 or not places:
        places.append(evidence.nearest(question)[0])
    ranked, place = max((rank(question, evidence.text([place], headed=True)), place) for place in places)
    return ranked, place, places


def relevance_features(question: str, evidence: Evidence, earlier: str = "") -> Features:
    """Return the features of one passage. `earlier` is the question that this one follows up."""
    # A "no" answers a question, and does not entail it.
    is_open = bool(_ASKING.search(fold(question))) and not earlier
    if earlier:
        # Left whole, the earlier question would let the passages that answer it pass again.
        subject = _ASKING.sub(" ", fold(earlier)).replace("?", " ").split()
        question = f"{' '.join(word for word in subject if words(word))}: {question}"
    ranked, place, places = best_sentence(question, evidence)
    is_foreign = is_chinese(question) != is_chinese(evidence.source)
    in_context, entailed = ranked, -1.0 if is_open else 0.0
    if ranked > _HOPELESS and (context := evidence.text([0, place - 1, *places])) != evidence.text([place]):
        in_context = rank(question, context)
    if is_open and min(ranked + 1, in_context) + _FOREIGN * is_foreign > _PROMISING:
        # The English model does not take a question for a hypothesis, as the multilingual one does.
        entailed = scaled_odds(
            infer(evidence.text(places), f"{question.rstrip('?？ ')}?", multilingual=True).entailed
        )
    return {
        "ranked": ranked / 5,
        "ranked_in_context": in_context / 5,
        "entailed": _USUAL if earlier and ranked > _PROMISING else entailed,
        "asked_words": 0.6 if is_foreign else share(words(question), evidence.words),
        "asked_words_in_sentence": 0.6
        if is_foreign
        else share(words(question), words(evidence.text([place]))),
        "size": math.log1p(size(question)) / 2,
        "is_open": float(is_open),
        "is_foreign": float(is_foreign),
        "is_chinese": float(is_chinese(question)),
    }
