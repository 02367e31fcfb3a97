"""Calling a flow from a command."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from importlib import import_module
from typing import Any

from ragtide.cli.deferring import defer_pandas
from ragtide.errors import Stopped


@contextmanager
def flows(direct: bool, has_resume: bool = True) -> Iterator[Callable[..., Any]]:
    """Yield a function that takes a flow's name and arguments, and calls it on Prefect unless `direct`.

    The flow `name` is the function of that name in the module `ragtide.flows.name`. `has_resume` says
    whether the command takes `--resume`.
    """
    from ragtide.serving.launch import launch

    # Prefect would log each failure with a traceback; the command reports it in plain words.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_INTERNAL_LOGGING_LEVEL", "CRITICAL")
    # The server takes longest to get ready, so it starts before anything else is imported.
    needs_server = not (direct or os.environ.get("PREFECT_API_URL"))
    with resumable(has_resume), launch() if needs_server else nullcontext() as launched:

        def call(name: str, /, *arguments: Any, **options: Any) -> Any:
            function = getattr(import_module(f"ragtide.flows.{name}"), name)
            if direct:
                return function(*arguments, **options)
            from ragtide.serving.server import FlowWithServer, any_server

            flow = FlowWithServer(function)
            with any_server(launched):
                return flow(*arguments, **options)

        defer_pandas()
        yield call


@contextmanager
def resumable(has_resume: bool = True) -> Iterator[None]:
    """Tell the user how to go on if the work stops."""
    try:
        # What a user's own function prints must not end up in the JSON.
        with redirect_stdout(sys.stderr):
            yield
    except KeyboardInterrupt:
        raise _with_advice(Stopped("Interrupted."), has_resume) from None
    except Stopped as error:
        raise _with_advice(error, has_resume) from None


def _with_advice(error: Stopped, has_resume: bool) -> Stopped:
    advice = "What was finished is kept: run the same command again to continue."
    if has_resume:
        advice += " Add --resume to keep the answers of a system that ragtide cannot tell is unchanged."
    error.add_note(advice)
    return error
