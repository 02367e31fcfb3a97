"""`export`."""

from typing import Annotated, Literal

import typer

from ragtide.cli.options import JsonOption, RunArgument, StoreOption, open_store, print_json
from ragtide.errors import BadInput, printable

_SUFFIXES = {"csv": ".csv", "excel": ".xlsx", "parquet": ".parquet", "bedrock": ".jsonl"}


def export(
    run: RunArgument = "latest",
    output: Annotated[str | None, typer.Option("--output", "-o", help="A file, or an s3:// address.")] = None,
    kind: Annotated[
        Literal["csv", "excel", "parquet", "bedrock"] | None,
        typer.Option("--format", help="Default: by the output's ending, else csv."),
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a run's items and scores as CSV, Excel, parquet or Bedrock's output."""
    from ragtide.bedrock_jobs import output as bedrock_output
    from ragtide.datasets import export as tables_out
    from ragtide.files import resolve_path, write_bytes
    from ragtide.history.items import run_items
    from ragtide.report.summary import summarize

    opened = open_store(store)
    run_id = opened.find_run(run)
    target = resolve_path(output or f"{run_id}{_SUFFIXES[kind or 'csv']}")
    chosen: str | None = kind or next(
        (name for name, suffix in _SUFFIXES.items() if suffix == target.suffix.lower()), None
    )
    if chosen is None:
        raise BadInput(f"{target}: end the name in one of {', '.join(_SUFFIXES.values())}, or pass --format.")
    items, settings = list(run_items(opened, run_id).values()), summarize(opened, run_id)["settings"]
    if str(target) == settings["dataset"]:
        raise BadInput(f"{target} is the run's own dataset. Name another file.")
    if chosen == "bedrock":
        content = bedrock_output.output_lines(items, settings)
    else:
        write = {"csv": tables_out.as_csv, "excel": tables_out.as_excel, "parquet": tables_out.as_parquet}[
            chosen
        ]
        content = write(tables_out.wide_rows(items))
    write_bytes(target, content)
    if as_json:
        print_json({"run_id": run_id, "items": len(items), "output": str(target)})
    else:
        print(printable(f"Wrote {len(items):,} items to {target}"))
