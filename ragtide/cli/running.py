"""`init`, `run` and `calibrate`."""

import shlex
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from ragtide.cli.flows import flows, resumable
from ragtide.cli.options import JsonOption, MarkdownOption, SetOption, StoreOption, print_json
from ragtide.errors import BadInput, printable

if TYPE_CHECKING:
    from ragtide.report.types import Summary

_EXIT_STATUS = {"pass": 0, "fail": 1, "inconclusive": 3}

MetricsOption = Annotated[
    list[str] | None, typer.Option(help="A metric, in place of the suite's. Repeatable.")
]
JudgeOption = Annotated[str | None, typer.Option(help="The judge: local, openai/NAME or bedrock/ID.")]
LimitOption = Annotated[int | None, typer.Option(min=1, help="Draw at most this many conversations.")]
DryOption = Annotated[bool, typer.Option("--dry-run", help="Check everything and estimate the cost.")]
DirectOption = Annotated[bool, typer.Option("--direct", help="Run without a Prefect server.")]
ResumeOption = Annotated[
    bool, typer.Option("--resume", help="Continue a stopped run, even where the system may have changed.")
]
FreshOption = Annotated[bool, typer.Option("--fresh", help="Reuse no verdict of an earlier run.")]


def init(
    folder: Annotated[Path, typer.Argument(help="Where to write it.")] = Path(),
    docs: Annotated[
        str | None, typer.Option(help="Your own documents, on disk or S3, in place of the example's.")
    ] = None,
) -> None:
    """Write a suite to edit: a working example, or one for your own documents."""
    if docs is not None:
        from ragtide.cli.own_documents import init_for_documents

        init_for_documents(folder, docs)
        return
    example = files("ragtide.example")
    names = ["ragtide.toml", "questions.jsonl", *(f"docs/{doc.name}" for doc in (example / "docs").iterdir())]
    if taken := [name for name in names if (folder / name).exists()]:
        raise BadInput(f"{folder / taken[0]} already exists. Name a new folder: ragtide init FOLDER")
    (folder / "docs").mkdir(parents=True, exist_ok=True)
    for name in names:
        (folder / name).write_bytes(example.joinpath(name).read_bytes())
    suite = printable(shlex.quote(str(folder / "ragtide.toml")))
    print(f"Wrote an example suite. Run it with: ragtide run {suite}")


def run(
    suite: Annotated[str, typer.Argument(metavar="SUITE", help="A suite file (.toml), or a dataset.")],
    metric: MetricsOption = None,
    judge: JudgeOption = None,
    set_: SetOption = None,
    limit: LimitOption = None,
    dry: DryOption = False,
    fresh: FreshOption = False,
    resume: ResumeOption = False,
    changed: Annotated[
        bool, typer.Option("--changed", help="Keep the last run's answers where the passages are the same.")
    ] = False,
    trial: Annotated[
        bool, typer.Option("--trial", help="Notify nobody, and compare no later run with this one.")
    ] = False,
    baseline: Annotated[
        str | None, typer.Option(metavar="RUN", help="Compare with this run alone, as a trial.")
    ] = None,
    direct: DirectOption = False,
    note: Annotated[str | None, typer.Option(help="What was changed, to keep with the run.")] = None,
    markdown: MarkdownOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Evaluate a suite or a dataset, and store the run."""
    settings = settings_of(set_, judge, metric)
    if markdown and not markdown.parent.is_dir():
        raise BadInput(f"--markdown: there is no folder {markdown.parent}. Make it, or name another file.")
    if note:
        settings["note"] = note
    options = {"limit": limit, "fresh": fresh, "trial": trial, "baseline": baseline, "resume": resume}
    options["changed"] = changed
    if summary := execute(suite, settings, store, as_json, options, dry=dry, direct=direct):
        finish(summary, as_json, markdown)


def execute(
    suite: str,
    settings: dict[str, object],
    store: str | None,
    as_json: bool,
    options: dict[str, Any],
    *,
    dry: bool,
    direct: bool,
) -> "Summary | None":
    """Run the suite and return its summary, passing `options` to `evaluate`.

    A dry run prints its cost estimate and returns None.
    """
    with flows(direct or dry) as call:
        from ragtide.files import as_typed
        from ragtide.suite.loading import load_suite

        if not dry:
            # The suite is also loaded here, so that a mistake is reported at once and never reaches Prefect.
            load_suite(as_typed(suite), settings, store)
            return cast("Summary", call("evaluate", suite, settings, store, **options))
        from ragtide.flows.evaluate import dry_run
        from ragtide.report.run_text import print_forecast
        from ragtide.run.arguments import requested

        with requested(suite, settings, store, {}, **options) as request:
            forecast = dry_run(request)
    (print_json if as_json else print_forecast)(forecast)
    return None


def finish(summary: "Summary", as_json: bool, markdown: Path | None = None) -> None:
    from ragtide.report import run_text
    from ragtide.report.markdown import summary_markdown

    if as_json:
        print_json(summary)
    else:
        run_text.print_summary(summary)
        run_text.print_next_step(summary)
    if markdown:
        markdown.write_text(summary_markdown(summary), "utf-8")
    raise typer.Exit(_EXIT_STATUS[summary["verdict"]])


def calibrate(
    file: Annotated[
        str, typer.Argument(help="A dataset with a `label` column: what people said, from 0 to 1.")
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
    from ragtide.files import as_typed, resolve_path
    from ragtide.suite.loading import DEFAULT_SUITE, load_suite

    source = suite or (DEFAULT_SUITE if DEFAULT_SUITE.is_file() else as_typed(file))
    settings = {"metrics": [metric]} | settings_of(set_, judge)
    if load_suite(source, settings, store).dataset != resolve_path(file):
        # The suite's [read] and [columns] describe its own dataset, not this file.
        settings = {"columns": {}, "read": {}, "dataset": resolve_path(file)} | settings
    loaded = load_suite(source, settings, store)
    from ragtide.flows.calibrate import calibrate as flow
    from ragtide.report.calibration_text import print_calibration

    with resumable():
        result = flow(loaded, limit, fresh)
    (print_json if as_json else print_calibration)(result)
    raise typer.Exit(_EXIT_STATUS[result["verdict"]])


def settings_of(
    assignments: list[str] | None, judge: str | None, metrics: list[str] | None = None
) -> dict[str, object]:
    from ragtide.suite.loading import parse_assignments

    settings = parse_assignments(assignments or []) | ({"judge.model": judge} if judge else {})
    if metrics:
        settings["metrics"] = [name.strip() for names in metrics for name in names.split(",")]
    return settings
