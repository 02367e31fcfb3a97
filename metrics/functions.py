"""A Python function as a metric.

@metric
def valid_json(answer: str) -> bool: ...
"""

import asyncio
import inspect
import numbers
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import WRAPPER_ASSIGNMENTS, partial
from types import FunctionType
from typing import Any, NamedTuple, TypeVar, overload

from ragtide.calls.user_code import call_function, load_function
from ragtide.errors import BadInput, CallFailed, nearest
from ragtide.metrics.base import HAS, ComputedMetric, Need, Vectors
from ragtide.metrics.registry import DIMENSIONS, METRICS, MetricContext
from ragtide.metrics.source import source_hash
from ragtide.records import Case, Score, Signature, valid_text
from ragtide.suite.dimensions import PythonMetric

F = TypeVar("F", bound=Callable[..., Any])
_PARAMETERS: dict[str, tuple[Need | None, Callable[[Case], Any]]] = {
    "question": (None, lambda case: case.question),
    "answer": ("answer", lambda case: case.output),
    "reference": ("reference", lambda case: case.references[0]),
    "references": ("reference", lambda case: list(case.references)),
    "contexts": ("contexts", lambda case: case.passages),
    "tags": (None, lambda case: dict(case.tags)),
}
"""Maps a parameter's name to the input that it needs and to a function that gets its value."""
_ADVICE = f"Its parameters are chosen by name from: {', '.join(_PARAMETERS)}."


class Options(NamedTuple):
    name: str
    threshold: float = 0.5
    higher_is_better: bool = True


@overload
def metric(function: F, /) -> F: ...
@overload
def metric(
    *, name: str | None = None, threshold: float = 0.5, higher_is_better: bool = True
) -> Callable[[F], F]: ...
def metric(
    function: F | None = None,
    /,
    *,
    name: str | None = None,
    threshold: float = 0.5,
    higher_is_better: bool = True,
) -> Any:
    """Mark a function as a metric. It stays an ordinary function, and may be async.

    Its parameters are chosen by name: `question`, `answer`, `reference`, `references`, `contexts` and `tags`.
    It returns a bool, a number in 0..1, a `Score` with a reason, or None where it does not apply. An item
    passes from `threshold` up, or below it where lower is better.
    """
    if function is None:
        return partial(metric, name=name, threshold=threshold, higher_is_better=higher_is_better)
    options = Options(name or options_of(function).name, threshold, higher_is_better)
    _parameters(options.name, function)
    # One function may make several metrics, each with its own options.
    own: Any = partial(function)
    if isinstance(function, FunctionType):
        own = FunctionType(
            function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
        )
        own.__kwdefaults__ = function.__kwdefaults__
        for attribute in (*WRAPPER_ASSIGNMENTS, "__dict__"):
            setattr(own, attribute, copy(getattr(function, attribute)))
    own.ragtide_options = options
    return own


def built_in(function: F) -> F:
    """Make a function in this package a built-in metric, which any suite can name."""
    METRICS.add(
        options_of(function).name,
        lambda name, _: _define(name, PythonMetric(type="python", function=function)),
    )
    return function


def options_of(function: Callable[..., Any]) -> Options:
    if options := getattr(function, "ragtide_options", None):
        return Options(*options)
    name = getattr(
        function.func if isinstance(function, partial) else function, "__name__", type(function).__name__
    )
    if not name.isidentifier():
        raise BadInput('metrics: a lambda has no name. Write it as metric(name="...")(lambda answer: ...).')
    return Options(name)


@dataclass(frozen=True, kw_only=True)
class FunctionMetric(ComputedMetric):
    function: Callable[..., Any]
    parameters: Sequence[str]
    max_concurrency: int
    timeout: float

    def reads(self, need: Need) -> bool:
        """Return whether the function takes this input.

        An optional parameter counts too: a failed answer must not reach the function as a missing one.
        """
        return any(_PARAMETERS[name][0] == need for name in self.parameters)

    async def score_all(self, cases: Sequence[Case], vectors: Vectors) -> list[Score]:
        slots = asyncio.Semaphore(self.max_concurrency)

        async def score(case: Case) -> Score:
            async with slots:
                return self.inapplicable(case) or await self._best_over_references(case)

        return await asyncio.gather(*map(score, cases))

    async def _best_over_references(self, case: Case) -> Score:
        each = case.references if "reference" in self.parameters else ()
        cases = (
            [replace(case, references=(one, *case.references)) for one in each] if len(each) > 1 else [case]
        )
        scores = [await self._call(one, case) for one in cases]
        sign = 1 if self.higher_is_better else -1
        # A failure on one reference could have been the best score, so it fails the item.
        return max(scores, key=lambda s: (s.status == "failed", s.value is not None, sign * (s.value or 0)))

    async def _call(self, with_one_reference: Case, case: Case) -> Score:
        values = {
            name: value(with_one_reference if name == "reference" else case)
            for name in self.parameters
            for need, value in [_PARAMETERS[name]]
            if need is None or HAS[need](case)
        }
        try:
            result = await call_function(
                f"dimensions.{self.name}", partial(self.function, **values), self.timeout
            )
        except CallFailed as error:
            return Score(status="failed", reason=f"The metric failed: {error}")
        return self._as_score(result)

    def _as_score(self, result: Any) -> Score:
        given = result if isinstance(result, Score) else Score(result)
        reason, label = (
            None if text is None else valid_text(str(text)) for text in (given.reason, given.label)
        )
        value: Any = given.value
        # NumPy's booleans are not numbers to Python.
        value = value.item() if getattr(value, "ndim", None) == 0 else value
        if given.status == "failed":
            return Score(status="failed", reason=reason or "The metric gave no score.")
        if value is None:
            return Score(status="not_applicable", reason=reason, label=label)
        if not (isinstance(value, numbers.Real) and 0 <= float(value) <= 1):
            return Score(
                status="failed",
                reason=valid_text(f"The metric returned {value!r:.80}, which is no bool or number in 0..1."),
            )
        return self.scored(float(value), reason, label)


def _define(name: str, definition: PythonMetric, _: MetricContext | None = None) -> FunctionMetric:
    function = load_function(f"dimensions.{name}", definition, _ADVICE)
    parameters, options = _parameters(name, function), getattr(function, "ragtide_options", Options(name))
    threshold = options.threshold if definition.threshold is None else definition.threshold
    higher = options.higher_is_better if definition.higher_is_better is None else definition.higher_is_better
    if not 0 <= threshold <= 1:
        raise BadInput(f'metrics: the threshold of "{name}" is {threshold}. Set one from 0 to 1.')
    needs = (_PARAMETERS[parameter][0] for parameter, is_required in parameters.items() if is_required)
    source = definition.source(partial(source_hash, function))
    is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
    return FunctionMetric(
        name=name,
        needs=[list(dict.fromkeys(filter(None, needs)))],
        threshold=threshold,
        higher_is_better=higher,
        signature=Signature(name, f"python:{source}|pass:{'>=' if higher else '<'}{threshold:g}"),
        function=function,
        parameters=list(parameters),
        # A plain function may not be safe on several threads.
        max_concurrency=definition.max_concurrency or (8 if is_async else 1),
        timeout=definition.timeout,
    )


def _parameters(name: str, function: Callable[..., Any]) -> Mapping[str, bool]:
    """Return the parameters that get a value, each with whether it is required."""
    found: dict[str, bool] = {}
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            found = dict.fromkeys(_PARAMETERS, False) | found
        elif parameter.name in _PARAMETERS and parameter.kind is not parameter.POSITIONAL_ONLY:
            found[parameter.name] = parameter.default is parameter.empty
        elif parameter.default is parameter.empty and parameter.kind is not parameter.VAR_POSITIONAL:
            advice = nearest(parameter.name, _PARAMETERS, otherwise=_ADVICE)
            raise BadInput(
                f'metrics: "{name}" has a parameter "{parameter.name}" that gets no value. {advice}'
            )
    return found


DIMENSIONS.add("python", _define)
