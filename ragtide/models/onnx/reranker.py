"""Whether a text answers a question, by a multilingual reranker."""

from functools import lru_cache

from ragtide.language.words import simplified
from ragtide.models.onnx.runtime import OnnxModel, load, windows
from ragtide.models.onnx.weights import RANKING

_START, _END = 0, 2
_WINDOW, _QUESTION = 512, 128


def model() -> OnnxModel:
    return load(RANKING, "ranking", "roberta.embeddings.word_embeddings.weight")


@lru_cache(maxsize=20_000)
def rank(question: str, text: str) -> float:
    """Return the model's log odds. A text that is too long is read in parts, and the best pair counts."""
    # The model learnt its Chinese in Simplified characters.
    asked, told = (model().tokens(simplified(each)) for each in (question, text))
    return max(
        float(model()([[_START, *part, _END, _END, *window, _END]])[0, 0])
        for part in windows(asked, _QUESTION)
        for window in windows(told, _WINDOW - 4 - len(part))
    )
