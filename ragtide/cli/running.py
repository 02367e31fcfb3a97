"""`init`, `run` and `calibrate`."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from ragtide.cli.options import JsonOption, SetOption, StoreOption, print_json
from ragtide.errors import BadInput, Stopped

_EXIT_STATUS = {"pass": 0, "inconclusive": 3}

JudgeOption = Annotated[str | None, typer.Option(help="The judge: local or openai/NAME.")]
LimitOption = Annotated[int | None, typer.Option(min=1, help="Draw at most this many conversations.")]
FreshOption = Annotated[bool, typer.Option("--fresh", help="Reuse no verdict of an earlier run.")]


def init(folder: Annotated[Path, typer.Argument(help="Where to write it.")] = Path()) -> None:
    """Write a working suite to edit, with its documents and questions."""
    example = files("ragtide.example")
    names = ["ragtide.toml", "questions.jsonl", *(f"docs/{doc.name}" for doc in (example / "docs").iterdir())]
    if taken := [name for name in names if (folder / name).exists()]:
        raise BadInput(f"{folder / taken[0]} already exists. Name a new folder: ragtide init FOLDER")
    (folder / "docs").mkdir(parents=True, exist_ok=True)
    for name in names:
        (folder / name).write_bytes(example.joinpath(name).read_bytes())
    print(f"Wrote an example suite. Run it with: ragtide run {shlex.quote(str(folder / 'ragtide.toml'))}")


def run(
    suite: Annotated[Path, typer.Argument(metavar="SUITE", help="A suite file (.toml), or a dataset.")],
    metric: Annotated[
        list[str] | None, typer.Option(help="A metric, in place of the suite's. Repeatable.")
    ] = None,
    judge: JudgeOption = None,
    set_: SetOption = None,
    limit: LimitOption = None,
    dry: Annotated[bool, typer.Option("--dry-run", help="Check everything and estimate the cost.")] = False,
    fresh: FreshOption = False,
    direct: Annotated[bool, typer.Option("--direct", help="Run without a Prefect server.")] = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Evaluate a suite or a dataset, and store the run."""
    from ragtide.suite.loading import load_suite

    settings = _settings(set_, judge)
    if metric:
        settings["metrics"] = [name.strip() for names in metric for name in names.split(",")]
    # Loaded here too, so that a mistake is reported at once and never reaches a Prefect server.
    loaded = load_suite(suite, settings, store)
    # Prefect would log each failure with a traceback; the command reports it in plain words.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_INTERNAL_LOGGING_LEVEL", "CRITICAL")
    from ragtide.report import run_text

    if dry:
        from ragtide.flows.dry_run import dry_run

        (print_json if as_json else run_text.print_forecast)(dry_run(suite, loaded, limit, fresh))
        return
    from ragtide.flows.evaluate import evaluate

    with _interruptible():
        summary = (evaluate.fn if direct else evaluate)(suite, settings, store, limit, fresh)
    if as_json:
        print_json(summary)
    else:
        run_text.print_summary(summary)
        run_text.print_next_step(summary)
    raise typer.Exit(_EXIT_STATUS[summary["verdict"]])


def calibrate(
    file: Annotated[
        Path, typer.Argument(help="A dataset with a `label` column: what people said, from 0 to 1.")
    ],
    metric: Annotated[str, typer.Option(help="The metric or dimension to check.")],
    judge: JudgeOption = None,
    suite: Annotated[
        Path | None,
        typer.Option(help="The suite whose judge and dimensions to use. Default: ./ragtide.toml."),
    ] = None,
    set_: SetOption = None,
    limit: LimitOption = None,
    fresh: FreshOption = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure how far a judge agrees with people's labels."""
    from ragtide.suite.loading import DEFAULT_SUITE, load_suite

    # The suite's [columns] describe its own dataset, not this file.
    settings = {"columns": {}, "dataset": file.resolve(), "metrics": [metric]} | _settings(set_, judge)
    loaded = load_suite(suite or (DEFAULT_SUITE if DEFAULT_SUITE.is_file() else file), settings, store)
    from ragtide.flows.calibrate import calibrate as flow
    from ragtide.report.calibration_text import print_calibration

    with _interruptible():
        result = flow(loaded, limit, fresh)
    (print_json if as_json else print_calibration)(result)
    raise typer.Exit(_EXIT_STATUS[result["verdict"]])


@contextmanager
def _interruptible() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise Stopped("Interrupted.") from None


def _settings(assignments: list[str] | None, judge: str | None) -> dict[str, object]:
    from ragtide.suite.loading import parse_assignments

    return parse_assignments(assignments or []) | ({"judge.model": judge} if judge else {})
