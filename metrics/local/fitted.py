"""The judge's fitted models, as `scripts/fit_judge.py` writes them to a file."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray

from ragtide.metrics.local.meaning import vectors
from ragtide.metrics.local.wording import wording
from ragtide.records import digest

Features = dict[str, float]
Numbers = NDArray[np.float64]
KINDS = ("claim", "courtesy", "missing", "unwilling")
"""A sentence states something, is a courtesy, says that information is missing, or declines on principle."""
_QUOTED = regex.compile(r'(?<=\w.*)(?:"[^"]+"|“[^”]+”|「[^」]+」)')
MODELS = ("support", "agreement", "relevance", "refusal")


@dataclass(frozen=True)
class Model:
    """A network with one small hidden layer, from named features to log odds."""

    features: Sequence[str]
    direct: Numbers
    hidden: Numbers
    """It has a row for each feature, and a last one for the bias, as `direct` has."""
    output: Numbers

    def __call__(self, features: Features) -> float:
        given = np.array([*(features[name] for name in self.features), 1.0])
        return float(given @ self.direct + np.tanh(given @ self.hidden) @ self.output)


def phrases(text: str) -> set[str]:
    """Return the words and pairs of words by which a sentence is classified, beside its vector."""
    found = ["^", *("0" if word[-1].isdigit() else word for word in wording(text).split()[:60])]
    found.append("?" if text.endswith(("?", "？")) else "$")
    return {*found[1:], *map(" ".join, pairwise(found))}


@dataclass(frozen=True)
class Classifier:
    """A logistic regression over `KINDS`."""

    by_vector: Numbers
    by_phrase: Mapping[str, Sequence[float]]
    bias: Numbers

    def __call__(self, texts: Sequence[str]) -> Numbers:
        """Return each text's probability of each kind."""
        if not texts:
            return np.zeros((0, len(KINDS)))
        # A title or a quotation, such as "I Can't Help It", is not what the speaker says.
        texts = [_QUOTED.sub('"X"', text) for text in texts]
        odds = vectors(texts) @ self.by_vector + self.bias
        for row, found in zip(odds, map(phrases, texts), strict=True):
            known = [self.by_phrase[phrase] for phrase in sorted(found) if phrase in self.by_phrase]
            row += np.sum(known, axis=0) / len(found) ** 0.5
        weights = np.exp(odds - odds.max(axis=1, keepdims=True))
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class Weights:
    hash: str
    kinds: Classifier
    support: Model
    agreement: Model
    relevance: Model
    refusal: Model


@lru_cache(maxsize=4)
def read_weights(content: bytes) -> Weights:
    """Read a file of weights. Raise ValueError, KeyError or TypeError if it is none."""
    data = json.loads(content)
    return Weights(digest(data), read_classifier(data["kinds"]), *(read_model(data[name]) for name in MODELS))


def read_classifier(data: Mapping[str, Any]) -> Classifier:
    return Classifier(np.array(data["by_vector"], float), data["by_phrase"], np.array(data["bias"], float))


def read_model(data: Mapping[str, Any]) -> Model:
    rows = np.array([*data["features"].values(), data["bias"]], float)
    return Model(list(data["features"]), rows[:, 0], rows[:, 1:], np.array(data["output"], float))
