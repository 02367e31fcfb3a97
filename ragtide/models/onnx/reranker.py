"""Whether a text answers a question, by a multilingual reranker."""

from functools import cache, lru_cache
from threading import Lock

from ragtide.language.words import simplified
from ragtide.models.onnx.runtime import OnnxModel, windows
from ragtide.models.onnx.weights import RANKING

_START, _END = 0, 2
_WINDOW, _QUESTION = 512, 128
_LOADING = Lock()


@cache
def _load() -> OnnxModel:
    return OnnxModel(RANKING, "ranking", "roberta.embeddings.word_embeddings.weight")


def network() -> OnnxModel:
    with _LOADING:
        return _load()


@lru_cache(maxsize=20_000)
def rank(question: str, text: str) -> float:
    """The model's log odds. What is too long for it is read in parts, and the best pair counts."""
    # The model learnt its Chinese in Simplified characters.
    asked, told = (network().tokens(simplified(each)) for each in (question, text))
    return max(
        float(network()([[_START, *part, _END, _END, *window, _END]])[0, 0])
        for part in windows(asked, _QUESTION)
        for window in windows(told, _WINDOW - 4 - len(part))
    )
