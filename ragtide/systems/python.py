"""A user's RAG system as a Python function, sync or async."""

import asyncio
import importlib
import inspect
import os
import pkgutil
import re
import sys
import sysconfig
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any, Self

from pydantic_core import to_jsonable_python

from ragtide.calls.http import no_reply
from ragtide.calls.rate import RateLimiter
from ragtide.errors import BadInput, Rejected
from ragtide.records import SystemInput, SystemOutput
from ragtide.suite.systems import VARIABLES, Python
from ragtide.systems.own import arguments, read_output

_FOLDERS: set[str] = set()
"""The folders that this process has imported systems from. Two may hold modules of one name."""


class PythonSystem:
    """The first parameter gets the question. The others get the values that they are named for."""

    def __init__(self, section: str, settings: Python) -> None:
        self._section, self._settings = section, settings
        self.name = f"The {section} ({settings.function})"
        self.server = self
        self._rate_limiter = RateLimiter(settings.rate)
        if str(settings.path) not in sys.path:
            sys.path.insert(0, str(settings.path))
        try:
            self._function = pkgutil.resolve_name(settings.function)
            signature = inspect.signature(self._function)
            self._wanted = [name for name in list(signature.parameters)[1:] if name in VARIABLES]
            signature.bind("", **dict.fromkeys(self._wanted))
        except (Exception, SystemExit) as error:
            raise BadInput(
                f"{section}.function: cannot use {settings.function} from {settings.path} ({_said(error)}). "
                f"It takes the question, and then any of: {', '.join(VARIABLES[1:])}."
            ) from None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        pass

    async def __call__(self, ask: SystemInput) -> SystemOutput:
        values = arguments(self._settings, ask)
        call = partial(self._function, ask.question, **{name: values[name] for name in self._wanted})
        await self._rate_limiter.wait()
        try:
            async with asyncio.timeout(self._settings.timeout) as deadline:
                result = await _in_thread(call)
                result = await result if inspect.isawaitable(result) else result
            reply = to_jsonable_python(result, fallback=_as_data)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            # Only a cancellation that the function raised itself is its failure.
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            if deadline.expired():
                raise no_reply(self._section, self._settings.timeout) from None
            raise Rejected(_said(error)) from None
        return read_output(self._settings, reply)


def forget(*sections: object) -> None:
    """Have the user's modules imported anew. A process that outlives a run would otherwise score old code."""
    systems = [section for section in sections if isinstance(section, Python)]
    if not systems:
        return
    packages = {re.split(r"[.:]", system.function)[0] for system in systems}
    stdlib = sysconfig.get_path("stdlib")
    _FOLDERS.update(f"{system.path}{os.sep}" for system in systems)
    for name, module in list(sys.modules.items()):
        attributes, top = getattr(module, "__dict__", {}), name.partition(".")[0]
        file = str(attributes.get("__file__") or "")
        own = top in packages or file.startswith(tuple(_FOLDERS))
        installed = "site-packages" in file or file.startswith(stdlib)
        if own and not installed and top not in ("ragtide", "__main__"):
            del sys.modules[name]
            # Python takes its compiled copy for current if an edit kept the file's size and second.
            if file.endswith(".py"):
                with suppress(OSError):
                    Path(cache_from_source(file)).unlink()
    first = list(dict.fromkeys(str(system.path) for system in systems))
    sys.path[:] = [*first, *(entry for entry in sys.path if entry not in first)]
    importlib.invalidate_caches()


async def _in_thread(call: Callable[[], Any]) -> Any:
    """On a daemon thread, so that a function that never returns cannot keep the process alive."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            # asyncio would take SystemExit for its own, and cannot carry StopIteration.
            future.set_exception(
                RuntimeError(_said(error)) if isinstance(error, SystemExit | StopIteration) else error
            )

    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(future)


def _as_data(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else vars(value)


def _said(error: BaseException) -> str:
    """It goes into the store for good, and an HTTP library's errors quote their URL with its key."""
    text = re.sub(r"(?i)((?:key|token|secret|password|sig\w*)=|bearer )[^\s&'\"]+", r"\1[key]", str(error))
    for name, value in os.environ.items():
        if len(value) > 6 and re.search("KEY|TOKEN|SECRET|PASSW", name):
            text = text.replace(value, "[key]")
    return f"{type(error).__name__}: {text}"[:500]
