"""A user's RAG system as a Python function, plain or async."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from time import perf_counter
from typing import Any

from pydantic_core import to_jsonable_python

from ragtide.calls.rate import RateLimiter
from ragtide.calls.server import Server
from ragtide.calls.user_code import call_function, cannot_use, load_function, without_secrets
from ragtide.errors import Rejected
from ragtide.records import SystemInput, SystemOutput
from ragtide.suite.suite import Suite
from ragtide.suite.systems import (
    GENERATORS,
    RETRIEVERS,
    VARIABLES,
    Python,
    PythonGenerator,
    PythonRetriever,
    SystemKind,
)
from ragtide.systems.own import arguments
from ragtide.systems.replies import Received, read_output, reported_error

_ADVICE = f"It takes the question, and then any of: {', '.join(VARIABLES[1:])}."


class PythonSystem:
    """Calls a user's function. Its first parameter gets the question, and the others are filled by name."""

    def __init__(self, section: str, suite: Suite) -> None:
        settings: Python = getattr(suite, section)
        self._section, self._settings = section, settings
        self.server = Server(f"The {section} ({settings.function_name})")
        self._may_retrieve = suite.generator_retrieves
        self._rate_limiter = RateLimiter(settings.rate)
        self._function = load_function(section, settings, _ADVICE)
        signature = inspect.signature(self._function)
        self.parameters = [name for name in list(signature.parameters)[1:] if name in VARIABLES]
        try:
            signature.bind("", **dict.fromkeys(self.parameters))
        except TypeError as error:
            raise cannot_use(section, settings, error, _ADVICE) from None

    async def __call__(self, given: SystemInput) -> SystemOutput:
        return self.read(given, await self.fetch(given))

    async def fetch(self, given: SystemInput) -> Received:
        values = arguments(self._settings, given)
        call = partial(self._function, given.question, **{name: values[name] for name in self.parameters})
        await self._rate_limiter.wait()
        result, times = await call_function(
            self._section, partial(_drained, call, perf_counter()), self._settings.timeout
        )
        try:
            return Received(to_jsonable_python(result, fallback=_as_data), times)
        except (TypeError, ValueError) as error:
            raise Rejected(f"the function's result is not plain data: {error}") from None

    def read(self, _: SystemInput, reply: Received) -> SystemOutput:
        if said := reported_error(self._settings.error, reply):
            raise Rejected(f"the function reports an error: {without_secrets(said)}")
        return read_output(self._settings, reply, self._may_retrieve)


def _drained(call: Callable[[], Any], start: float) -> Any:
    """Return the call's result and no times or, if it yields, its pieces and the time of each.

    A plain generator is read here, in the call's thread. Async code gives an awaitable of the same.
    """
    result = call()
    if inspect.isawaitable(result) or isinstance(result, AsyncIterator):
        return _drained_async(result, start)
    if not isinstance(result, Iterator):
        return result, None
    timed = [(piece, perf_counter() - start) for piece in result]
    return [piece for piece, _ in timed], [seconds for _, seconds in timed]


async def _drained_async(result: Any, start: float) -> Any:
    result = await result if inspect.isawaitable(result) else result
    if isinstance(result, Iterator):
        return await asyncio.to_thread(_drained, lambda: result, start)
    if not isinstance(result, AsyncIterator):
        return result, None
    timed = [(piece, perf_counter() - start) async for piece in result]
    return [piece for piece, _ in timed], [seconds for _, seconds in timed]


def _as_data(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else vars(value)


RETRIEVERS.add("python", SystemKind(PythonRetriever, PythonSystem))
GENERATORS.add("python", SystemKind(PythonGenerator, PythonSystem))
