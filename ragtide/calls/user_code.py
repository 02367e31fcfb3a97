"""Importing and calling the user's own functions, which may be systems or metrics."""

import asyncio
import importlib
import inspect
import os
import pkgutil
import re
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any

from ragtide.calls.http import no_reply
from ragtide.errors import BadInput, Rejected
from ragtide.records import valid_text
from ragtide.suite.settings import UserFunction

_FOLDERS: set[str] = set()
"""This process has imported from these folders. Two of them may hold modules of the same name."""


def load_function(section: str, settings: UserFunction, advice: str) -> Callable[..., Any]:
    if not isinstance(settings.function, str):
        return settings.function
    if str(settings.path) not in sys.path:
        sys.path.insert(0, str(settings.path))
    try:
        function: Callable[..., Any] = pkgutil.resolve_name(settings.function)
        inspect.signature(function)
    except (Exception, SystemExit) as error:
        raise cannot_use(section, settings, error, advice) from None
    return function


def cannot_use(section: str, settings: UserFunction, error: BaseException, advice: str) -> BadInput:
    if isinstance(error, ModuleNotFoundError):
        is_own = re.match(rf"{re.escape(error.name or '')}[.:]", settings.function_name)
        advice = "Check the module's name, and `path`." if is_own else _how_to_install(error) or advice
    said = without_secrets(f"{type(error).__name__}: {error}")
    return BadInput(
        f"{section}.function: cannot use {settings.function_name} from {settings.path} ({said}). {advice}"
    )


def forget_modules(sections: Iterable[object]) -> None:
    """Unload the user's modules, so that a process that outlives a run does not score old code."""
    named = [own for own in sections if isinstance(own, UserFunction) and isinstance(own.function, str)]
    if not named:
        return
    packages, stdlib = (
        {re.split(r"[.:]", own.function_name)[0] for own in named},
        sysconfig.get_path("stdlib"),
    )
    _FOLDERS.update(f"{own.path}{os.sep}" for own in named)
    for name, module in sys.modules.copy().items():
        file, top = str(getattr(module, "__dict__", {}).get("__file__") or ""), name.partition(".")[0]
        is_users = top in packages or file.startswith(tuple(_FOLDERS))
        is_installed = "site-packages" in file or file.startswith(stdlib)
        if is_users and not is_installed and top not in ("ragtide", "__main__"):
            del sys.modules[name]
            # Python would reuse its compiled copy if an edit kept the file's size and mtime second.
            if file.endswith(".py"):
                with suppress(OSError):
                    Path(cache_from_source(file)).unlink()
    first = list(dict.fromkeys(str(own.path) for own in named))
    sys.path[:] = [*first, *(entry for entry in sys.path if entry not in first)]
    importlib.invalidate_caches()


async def call_function(section: str, call: Callable[[], Any], timeout: float) -> Any:
    """Return the result of a plain or async function. Whatever it raises becomes a `CallFailed`."""
    try:
        async with asyncio.timeout(timeout) as deadline:
            result = await _in_thread(call)
            return await result if inspect.isawaitable(result) else result
    except (KeyboardInterrupt, GeneratorExit):
        raise
    # pytest.fail(), for one, raises no Exception.
    except BaseException as error:
        # Only a cancellation that the function raised itself is its failure.
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise no_reply(section, timeout) if deadline.expired() else Rejected(_describe(error)) from None


async def _in_thread(call: Callable[[], Any]) -> Any:
    """Run the call in a daemon thread, so that one that never returns cannot keep the process alive."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            # asyncio would treat SystemExit as its own exit, and cannot pass on StopIteration.
            is_special = isinstance(error, SystemExit | StopIteration)
            future.set_exception(RuntimeError(_describe(error)) if is_special else error)

    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(future)


def _describe(error: BaseException) -> str:
    text = without_secrets(f"{type(error).__name__}: {error}")
    return f"{text}. {advice}" if (advice := _how_to_install(error)) else text


def _how_to_install(error: BaseException) -> str | None:
    if not isinstance(error, ModuleNotFoundError) or not error.name:
        return None
    return (
        "The code runs in ragtide's own environment. Repeat ragtide's install command with the package that "
        f"provides {error.name.partition('.')[0]}, as `uv tool install --with PACKAGE ...`, or install "
        "ragtide in your project's environment."
    )


def without_secrets(text: str) -> str:
    """Return a user's error fit to be stored. An HTTP library's errors quote the URL with its key."""
    text = re.sub(r"(?i)((?:key|token|secret|password|sig\w*)=|bearer )[^\s&'\"]+", r"\1[key]", text)
    for name, value in os.environ.items():
        if len(value) > 6 and re.search("KEY|TOKEN|SECRET|PASSW", name):
            text = text.replace(value, "[key]")
    return valid_text(text[:500])
