"""Closeness in meaning, with each text embedded once."""

from collections import OrderedDict
from collections.abc import Sequence

import numpy as np

from ragtide.language.words import fold, simplified
from ragtide.models.onnx.embedder import LocalEmbedder, model
from ragtide.models.onnx.runtime import Floats

_KEPT = 20_000
_recent: OrderedDict[str, Floats] = OrderedDict()


def vectors(texts: Sequence[str]) -> Floats:
    new = [text for text in dict.fromkeys(texts) if text not in _recent]
    if new:
        _recent.update(zip(new, LocalEmbedder()([simplified(text) for text in new]), strict=True))
    for text in texts:
        _recent.move_to_end(text)
    found = np.array([_recent[text] for text in texts])
    while len(_recent) > _KEPT:
        _recent.popitem(last=False)
    return found


def closeness(text: str, others: Sequence[str]) -> Floats:
    """Return the cosine of `text` with each of the others."""
    found = vectors([text, *others])
    return np.asarray(found[1:] @ found[0])


def unmatched(text: str, other: str) -> float:
    """Return how far the text's words are from their closest in the other, from 0 to about 1.

    Unlike shared words, this gives credit for a synonym or a translation.
    """
    own, theirs = (model().word_vectors(fold(each)) for each in (text, other))
    if not (len(own) and len(theirs)):
        return 1.0
    lengths = np.linalg.norm(own, axis=1)
    best = (own / lengths[:, None] @ (theirs / np.linalg.norm(theirs, axis=1, keepdims=True)).T).max(axis=1)
    # The model has given short vectors to the words that say little.
    return float(np.average(1 - best, weights=lengths**2))
