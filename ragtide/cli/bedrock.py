"""`bedrock run` and `bedrock import`."""

import json
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, cast
from uuid import uuid4

import typer

from ragtide.cli.options import JsonOption, SetOption, StoreOption, open_store, print_json
from ragtide.cli.running import (
    DirectOption,
    DryOption,
    FreshOption,
    ResumeOption,
    execute,
    finish,
    settings_of,
)
from ragtide.errors import BadInput

if TYPE_CHECKING:
    from ragtide.bedrock_jobs.request import BedrockJob
    from ragtide.report.types import Summary

app = typer.Typer(
    help="Run Amazon Bedrock's evaluation jobs here, and import past ones.", no_args_is_help=True
)


@app.command()
def run(
    file: Annotated[str, typer.Argument(metavar="JOB.json", help="The request of create_evaluation_job.")],
    print_suite: Annotated[
        bool, typer.Option("--print-suite", help="Print the equal suite, and stop.")
    ] = False,
    set_: SetOption = None,
    dry: DryOption = False,
    fresh: FreshOption = False,
    resume: ResumeOption = False,
    direct: DirectOption = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run an evaluation job, and write Bedrock's output as well as the history."""
    import tomli_w

    from ragtide.bedrock_jobs.request import read_job
    from ragtide.files import as_typed, resolve_path, write_bytes
    from ragtide.metrics.registry import is_reserved
    from ragtide.progress import notice
    from ragtide.suite.loading import assign, validate_suite

    job = read_job(as_typed(file), is_reserved)
    if job.unused:
        notice(f"Accepted and unused: {', '.join(job.unused)}. The job runs here, with your own credentials.")
    for key, value in settings_of(set_, None).items():
        assign(job.suite, key, value)
    validate_suite(file, job.suite | {"store": "."})
    if print_suite:
        print_json(job.suite) if as_json else print(tomli_w.dumps(job.suite, multiline_strings=True), end="")
        return
    if not dry:
        # A folder that cannot be written to should be found before the first paid call.
        write_bytes(resolve_path(job.output) / ".writable", b"")
    options = {"limit": None, "fresh": fresh, "resume": resume}
    if summary := execute(job.suite["dataset"], job.suite, store, as_json, options, dry=dry, direct=direct):
        output = _write_output(job, summary)
        notice(f"Bedrock's output: {output}")
        finish(cast("Summary", {**summary, "output": output}), as_json)


@app.command("import")
def import_(
    output: Annotated[
        str, typer.Argument(help="A job's _output.jsonl, or a folder or s3:// prefix of them.")
    ],
    suite: Annotated[str, typer.Option(help="The suite to file the runs under.")] = "bedrock",
    at: Annotated[
        str | None, typer.Option(help="When the job ran, in ISO form. Default: the file's time.")
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Bring past jobs' output into the history, one run for each file."""
    from ragtide.files import resolve_path

    try:
        time = None if at is None else datetime.fromisoformat(at)
    except ValueError:
        raise BadInput(f"--at {at}: expected a time such as 2025-03-20 or 2025-03-20T14:00+08:00.") from None
    from ragtide.flows.import_jobs import import_jobs
    from ragtide.report.run_text import print_summary

    summaries = import_jobs(resolve_path(output), open_store(store), suite, time)
    if as_json:
        print_json(summaries)
    for summary in () if as_json else summaries:
        print_summary(summary)


def _write_output(job: "BedrockJob", summary: "Summary") -> str:
    from ragtide.bedrock_jobs.output import output_lines
    from ragtide.errors import RagtideError
    from ragtide.files import resolve_path, write_bytes
    from ragtide.history.items import run_items
    from ragtide.history.store import Store

    run_id = summary["run_id"]
    folder = resolve_path(job.output) / run_id
    target = folder / job.results / f"{uuid4()}_output.jsonl"
    items = list(run_items(Store(resolve_path(summary["store"])), run_id).values())
    try:
        for number, definition in enumerate(job.custom_metrics.values(), start=1):
            write_bytes(folder / "custom_metrics" / f"{number}.json", json.dumps(definition).encode())
        write_bytes(target, output_lines(items, summary["settings"] | {"name": job.source}, job.flat))
    except BadInput as error:
        advice = f"The run is stored. Write its output with: ragtide export {run_id} --format bedrock -o PATH"
        raise RagtideError(f"{error}\n{advice}") from None
    return str(target)
