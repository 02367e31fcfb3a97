"""Closeness in meaning, with each text embedded once."""

from collections import OrderedDict
from collections.abc import Sequence

import numpy as np

from ragtide.language.words import simplified
from ragtide.models.onnx.embedder import LocalEmbedder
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
