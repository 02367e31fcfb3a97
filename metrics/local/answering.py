"""Whether a passage holds an answer to a question, and is not merely on its subject."""

import regex

from ragtide.language.words import fold, is_chinese, terms
from ragtide.metrics.local.evidence import Evidence, share
from ragtide.metrics.local.finding import MIN_MARGIN, Finding, log_odds
from ragtide.models.onnx.entailment import infer
from ragtide.models.onnx.reranker import rank

_THRESHOLD, _SCALE = 3.0, 6.0
_LEAST, _USUAL, _MOST = -2.0, 2.0, 4.0  # what entailment adds to the reranker's log odds
_FOREIGN = 2.0  # the reranker rates a pair in two languages lower
_ASKING = regex.compile(
    r"\b(?:what|which|who|whom|whose|when|where|why|how)\b|[什甚]么|哪|谁|几|多[少久大长高远重]|何|怎"
)
_COMPOUND = regex.compile(r"[?。].*\w|(?:,| and| or) (?:what|how|why|when|where|who)\b")


def answering(question: str, passage: str, earlier: str = "") -> Finding:
    """Return a finding on whether the passage answers the question.

    The reranker reads single sentences, because it rates a whole passage highly for its subject alone.
    """
    evidence = Evidence([passage])
    if not evidence.sentences:
        return Finding(MIN_MARGIN, passage)
    if earlier:
        question = f"{_subject(earlier)}: {question}"
    foreign = is_chinese(question) != is_chinese(passage)
    places = (evidence.by_meaning(question) if foreign else evidence.by_words(question))[:2]
    if share(question, evidence.terms) < 0.5 or not places:
        places += evidence.by_meaning(question)[:1]
    ranked, sentence = max((rank(question, evidence.text([p])), evidence.text([p])) for p in places)
    ranked += _FOREIGN * foreign
    if ranked + _MOST < _THRESHOLD:
        # The passage cannot pass, so skip entailment, which is the slower model.
        added = _LEAST
    elif _is_open(question) and not earlier:
        entailed = infer(evidence.text(places), f"{question.rstrip('?？ ')}?").entailed
        added = min(max(log_odds(entailed), _LEAST), _MOST)
    else:
        added = _USUAL
    return Finding((ranked + added - _THRESHOLD) / _SCALE, sentence)


def _subject(question: str) -> str:
    """Return an earlier question's content words.

    Left whole, that question would let the passages that answer it pass again.
    """
    return " ".join(
        word for word in _ASKING.sub(" ", fold(question)).replace("?", " ").split() if terms(word)
    )


def _is_open(question: str) -> bool:
    """Return whether the question asks for one thing.

    Entailment helps only then: a "no", or the answer to one question of two, entails no question.
    """
    folded = fold(question)
    return bool(_ASKING.search(folded)) and not _COMPOUND.search(folded)
