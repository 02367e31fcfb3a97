"""The arguments of `evaluate`, and so of `ragtide run`, as a request for a run."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from upath import UPath

from ragtide.datasets.memory import write_rows
from ragtide.errors import BadInput
from ragtide.files import PathLike, as_typed
from ragtide.metrics.functions import options_of
from ragtide.run.request import RunRequest
from ragtide.suite.loading import is_suite_file, load_suite


@contextmanager
def requested(
    source: Any,
    settings: Mapping[str, Any],
    store: str | Path | None,
    given: Mapping[str, Any],
    **options: Any,
) -> Iterator[RunRequest]:
    """Yield the request for a run.

    `given` holds the arguments that stand for settings, and `options` the fields of the request.
    """
    settings = {**settings, **_as_settings(**given)}
    if isinstance(source, str | os.PathLike | UPath):
        path = as_typed(str(source))
        yield _request(path, settings, store, _departs(path, settings), options)
        return
    with tempfile.TemporaryDirectory(prefix="ragtide-") as folder:
        write_rows(source, file := Path(folder).resolve() / "rows")
        try:
            yield replace(_request(file, settings, store, False, options), in_memory=True)
        except BadInput as error:
            raise BadInput(str(error).replace(str(file), "rows")) from None


def _request(
    path: PathLike,
    settings: Mapping[str, Any],
    store: str | Path | None,
    departs: bool,
    options: Mapping[str, Any],
) -> RunRequest:
    suite = load_suite(path, settings, store)
    request = RunRequest(suite, path.resolve() if is_suite_file(path) else None, **options)
    if request.trial:
        # Only a run that is asked to be a trial is silent. Other trials notify as any run does.
        return replace(request, suite=suite.model_copy(update={"notify": None}))
    return replace(request, trial=departs or request.limit is not None or request.baseline is not None)


def _departs(path: PathLike, settings: Mapping[str, Any]) -> bool:
    """Return whether the settings depart from the suite, which makes the run a trial.

    Without a suite file, the metrics, the judge and the system define the suite, so they do not count.
    """
    if is_suite_file(path):
        return bool(settings.keys() - {"note", "language"})
    return any(
        "." in key and key != "judge.model" and not callable(_function_in(value))
        for key, value in settings.items()
    )


def _function_in(value: object) -> object:
    return value.get("function") if isinstance(value, dict) else value


def _as_settings(
    metrics: Any = None, judge: Any = None, system: Any = None, name: str | None = None
) -> dict[str, Any]:
    settings: dict[str, Any] = {} if name is None else {"name": name}
    if judge is not None:
        settings |= {"judge.model": judge} if isinstance(judge, str) else {"judge": dict(judge)}
    if system is not None:
        if not callable(system):
            raise BadInput("system: expected a function that takes the question and returns the answer.")
        settings["generator"] = {"model": "python", "function": system}
    if metrics is not None:
        names, functions = [], dict[str, object]()
        for entry in [metrics] if isinstance(metrics, str) or callable(metrics) else metrics:
            names.append(own := options_of(entry).name if callable(entry) else entry)
            if callable(entry):
                if functions.setdefault(own, entry) is not entry:
                    raise BadInput(
                        f'metrics: two functions are called "{own}". Use @metric(name="...") on one.'
                    )
                settings[f"dimensions.{own}"] = {"type": "python", "function": entry}
        settings["metrics"] = names
    return settings
