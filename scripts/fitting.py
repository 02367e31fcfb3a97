"""Fitting the local judge's small models. The same rows always give the same weights."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, softmax

from ragtide.metrics.local.fitted import KINDS, Features, Model, phrases
from ragtide.metrics.local.meaning import vectors

_HIDDEN = 8
_STARTS = 3
"""A fit depends on where it starts, so the model is the mean of this many."""
_FACT_WEIGHT = 0.25
_SOFTNESS = 0.3
"""A row is decided by its worst or best statement. Fitting takes a soft extreme, with this temperature."""


@dataclass(frozen=True)
class Example:
    """One labelled row, as the features of each of its statements or passages."""

    dataset: str
    question: str
    label: bool
    parts: Sequence[Features]
    fixed: float = 0.0
    """This is the margin of a row that has no parts, because it was decided without a model."""
    id: str = ""


def margin(model: Model, example: Example, by_best: bool) -> float:
    return (max if by_best else min)(map(model, example.parts), default=example.fixed)


def fit_model(
    examples: Sequence[Example], signs: Mapping[str, int], by_best: bool, penalty: float
) -> dict[str, Any]:
    """Fit a network whose output only rises with a feature of sign 1, and only falls with one of sign -1.

    A data set counts by the root of its size, and its two labels count alike.
    """
    cells = Counter((example.dataset, example.label) for example in examples)
    examples = [example for example in examples if example.parts]
    names = list(signs)
    given = np.array([[*(part[name] for name in names), 1] for example in examples for part in example.parts])
    row = np.repeat(np.arange(len(examples)), [len(example.parts) for example in examples])
    starts = np.flatnonzero(np.diff(row, prepend=-1))
    labels = np.array([example.label for example in examples], float)
    weight = {cell: (cells[cell[0], True] + cells[cell[0], False]) ** 0.5 for cell in cells}
    shares = np.array([weight[one.dataset, one.label] / cells[one.dataset, one.label] for one in examples])
    shares /= sum(weight.values())
    shape, toward = (len(names) + 1, 1 + _HIDDEN), (4 if by_best else -1) / _SOFTNESS
    is_weight = np.append(np.repeat([*[1.0] * len(names), 0.0], shape[1]), [1.0] * _HIDDEN)

    def loss(flat: Any) -> tuple[float, Any]:
        first, output = flat[:-_HIDDEN].reshape(shape), flat[-_HIDDEN:]
        sums = given @ first
        hidden = np.tanh(sums[:, 1:])
        odds = sums[:, 0] + hidden @ output
        pull = np.exp(toward * odds - np.maximum.reduceat(toward * odds, starts)[row])
        pull /= np.add.reduceat(pull, starts)[row]
        pooled = np.add.reduceat(pull * odds, starts)
        slope = (shares * (expit(pooled) - labels))[row] * pull * (1 + toward * (odds - pooled[row]))
        through = np.column_stack([slope, slope[:, None] * output * (1 - hidden**2)])
        value = shares @ (np.logaddexp(0, pooled) - labels * pooled) + penalty * is_weight @ flat**2
        return value, np.append(given.T @ through, hidden.T @ slope) + 2 * penalty * is_weight * flat

    direction = np.append(np.repeat([*signs.values(), 0], shape[1]), [1] * _HIDDEN)
    bounds = [(0 if sign > 0 else None, 0 if sign < 0 else None) for sign in direction]
    firsts, outputs = [], []
    for seed in range(_STARTS):
        start = np.random.default_rng(seed).normal(0, 0.3, len(direction))
        start = np.where(direction == 0, start, abs(start) * direction)
        found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 300}).x
        firsts.append(found[:-_HIDDEN].reshape(shape))
        outputs.append(found[-_HIDDEN:] / _STARTS)
    direct = np.mean([first[:, :1] for first in firsts], axis=0)
    *rows, bias = np.hstack([direct, *(first[:, 1:] for first in firsts)]).round(3).tolist()
    output = np.concatenate(outputs).round(4).tolist()
    return {"features": dict(zip(names, rows, strict=True)), "bias": bias, "output": output}


def fit_classifier(texts: Sequence[str], kinds: Sequence[str], facts: Sequence[str]) -> dict[str, Any]:
    """Fit a logistic regression on sentence vectors, and on the phrases that occur more than once.

    `facts` are further claims. Nobody has checked them, so each counts for less.
    """
    shares = np.array([1.0] * len(texts) + [_FACT_WEIGHT] * len(facts)) / len(texts)
    texts, kinds, penalty = [*texts, *facts], [*kinds, *["claim"] * len(facts)], 1e-5
    found = [phrases(text) for text in texts]
    known = sorted(
        name for name, count in Counter(name for own in found for name in own).items() if count > 1
    )
    column = {name: number for number, name in enumerate(known)}
    cells = [
        (len(own) ** -0.5, row, column[name])
        for row, own in enumerate(found)
        for name in sorted(own)
        if name in column
    ]
    values, rows, columns = zip(*cells, strict=True)
    by_phrase = sparse.csr_array((values, (rows, columns)), shape=(len(texts), len(known)))
    given = sparse.hstack([by_phrase, vectors(texts), np.ones((len(texts), 1))], format="csr")
    wanted = np.eye(len(KINDS))[[KINDS.index(kind) for kind in kinds]]

    def loss(flat: Any) -> tuple[float, Any]:
        chances = softmax(given @ flat.reshape(-1, len(KINDS)), axis=1)
        value = -shares @ np.log((chances * wanted).sum(axis=1)) + penalty * flat @ flat
        return value, (given.T @ (shares[:, None] * (chances - wanted))).ravel() + 2 * penalty * flat

    start = np.zeros(given.shape[1] * len(KINDS))
    weights = minimize(loss, start, jac=True, method="L-BFGS-B").x.reshape(-1, len(KINDS)).round(2).tolist()
    return {
        "by_phrase": dict(zip(known, weights, strict=False)),
        "by_vector": weights[len(known) : -1],
        "bias": weights[-1],
    }
