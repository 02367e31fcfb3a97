"""A user's RAG system as a Python function, plain or async."""

import inspect
from functools import partial
from typing import Any

from pydantic_core import to_jsonable_python

from ragtide.calls.rate import RateLimiter
from ragtide.calls.server import Server
from ragtide.calls.user_code import call_function, cannot_use, load_function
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
from ragtide.systems.own import arguments, read_output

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
        self._wanted = [name for name in list(signature.parameters)[1:] if name in VARIABLES]
        try:
            signature.bind("", **dict.fromkeys(self._wanted))
        except TypeError as error:
            raise cannot_use(section, settings, error, _ADVICE) from None

    async def __call__(self, given: SystemInput) -> SystemOutput:
        values = arguments(self._settings, given)
        call = partial(self._function, given.question, **{name: values[name] for name in self._wanted})
        await self._rate_limiter.wait()
        result = await call_function(self._section, call, self._settings.timeout)
        try:
            reply = to_jsonable_python(result, fallback=_as_data)
        except (TypeError, ValueError) as error:
            raise Rejected(f"the function's result is not plain data: {error}") from None
        return read_output(self._settings, reply, self._may_retrieve)


def _as_data(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else vars(value)


RETRIEVERS.add("python", SystemKind(PythonRetriever, PythonSystem))
GENERATORS.add("python", SystemKind(PythonGenerator, PythonSystem))
