"""Whether one text follows from another, by an entailment model."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ragtide.language.words import simplified
from ragtide.models.onnx.runtime import OnnxModel, load, windows
from ragtide.models.onnx.weights import ENGLISH_ENTAILMENT, ENTAILMENT

_START, _END = 1, 2
_WINDOW = 512
_EXACT = 128  # Distances up to this have their own position; longer ones share by their logarithm.


class Inference(NamedTuple):
    """The model's three probabilities."""

    entailed: float
    neutral: float
    contradicted: float


def model(english: bool = False) -> OnnxModel:
    """Return the multilingual model or the English one, which has the same graph."""
    return load(
        ENGLISH_ENTAILMENT if english else ENTAILMENT,
        "entailment",
        "deberta.embeddings.word_embeddings.weight",
    )


@lru_cache(maxsize=20_000)
def infer(premise: str, hypothesis: str, multilingual: bool = False) -> Inference:
    """Read one pair. What is too long for the model is read in parts, never cut.

    Each part of the hypothesis takes its best window of the premise, and the weakest part counts.
    """
    reader = model(not multilingual and is_english(premise) and is_english(hypothesis))
    # The model learnt its Chinese in Simplified characters.
    evidence, claim = (reader.tokens(simplified(text)) for text in (premise, hypothesis))
    results = []
    for part in windows(claim, _WINDOW // 2):
        stretches = windows(evidence, _WINDOW - 3 - len(part))
        results.append(max(_run(reader, [_START, *window, _END, *part, _END]) for window in stretches))
    return min(results)


def is_english(text: str) -> bool:
    """Return whether nearly all letters are ASCII ones, as a name may have an accent."""
    others = sum(character.isalpha() for character in text if not character.isascii())
    return others <= len(text) // 100


def _run(reader: OnnxModel, tokens: list[int]) -> Inference:
    # Pairs run one at a time: padding costs more than a batch saves, and would change the values.
    offsets = np.arange(1 - len(tokens), len(tokens))
    far = np.log(np.maximum(abs(offsets), _EXACT) / _EXACT) / np.log((_WINDOW - 1) / _EXACT)
    places = np.sign(offsets) * (np.minimum(abs(offsets), _EXACT) + np.ceil(far * (_EXACT - 1)))
    places = (places + 2 * _EXACT).astype(np.int64)
    order = np.arange(len(tokens))
    distance = (places - places[0])[order[:, None] - order + len(tokens) - 1]
    span = np.array([places[0], places[-1] + 1])
    return Inference(*reader(tokens, span=span, distance=distance)[0].tolist())
