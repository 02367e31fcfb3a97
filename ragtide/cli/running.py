"""`init` and `run`."""

import os
import shlex
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from ragtide.cli.options import JsonOption, StoreOption, print_json
from ragtide.errors import BadInput

_EXIT_STATUS = {"pass": 0, "inconclusive": 3}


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
    judge: Annotated[str | None, typer.Option(help="The judge: local or openai/NAME.")] = None,
    set_: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a setting. Repeatable.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Draw at most this many conversations.")] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Reuse no verdict of an earlier run.")] = False,
    direct: Annotated[bool, typer.Option("--direct", help="Run without a Prefect server.")] = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Evaluate a suite or a dataset, and store the run."""
    from ragtide.suite.loading import load_suite, parse_assignments

    settings = parse_assignments(set_ or [])
    if metric:
        settings["metrics"] = [name.strip() for names in metric for name in names.split(",")]
    if judge:
        settings["judge.model"] = judge
    # Checked here too, so that a mistake is reported at once and never reaches a Prefect server.
    load_suite(suite, settings, store)
    # Prefect would log each failure with a traceback; the command reports it in plain words.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_INTERNAL_LOGGING_LEVEL", "CRITICAL")
    from ragtide.flows.evaluate import evaluate
    from ragtide.report import terminal

    summary = (evaluate.fn if direct else evaluate)(suite, settings, store, limit, fresh)
    if as_json:
        print_json(summary)
    else:
        terminal.print_summary(summary)
        terminal.print_next_step(summary)
    raise typer.Exit(_EXIT_STATUS[summary["verdict"]])
