"""`export`."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Literal

import typer

from ragtide.cli.options import JsonOption, RunArgument, StoreOption, open_store, print_json
from ragtide.errors import BadInput, printable

if TYPE_CHECKING:
    from ragtide.files import PathLike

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
    from ragtide.files import resolve_path
    from ragtide.history.batches import item_batches, item_marks
    from ragtide.report.summary import summarize

    opened = open_store(store)
    run_id = opened.find_run(run)
    target = resolve_path(output or f"{run_id}{_SUFFIXES[kind or 'csv']}")
    chosen: str | None = kind or next(
        (name for name, suffix in _SUFFIXES.items() if suffix == target.suffix.lower()), None
    )
    if chosen is None:
        raise BadInput(f"{target}: end the name in one of {', '.join(_SUFFIXES.values())}, or pass --format.")
    summary = summarize(opened, run_id)
    count, settings = summary["items"], summary["settings"]
    if str(target) == settings["dataset"]:
        raise BadInput(f"{target} is the run's own dataset. Name another file.")
    if chosen == "excel":
        tables_out.check_fits_excel(count)
    with _written_last(target) as file:
        if chosen == "bedrock":
            for items in item_batches(opened, run_id, whole_conversations=True):
                file.write(bedrock_output.output_lines(items, settings))
        else:
            writers = {
                "csv": tables_out.write_csv,
                "excel": tables_out.write_excel,
                "parquet": tables_out.write_parquet,
            }
            layout = tables_out.Layout.of(item_marks(opened, run_id))
            writers[chosen](
                (tables_out.wide_rows(items, layout) for items in item_batches(opened, run_id)), file
            )
    if as_json:
        print_json({"run_id": run_id, "items": count, "output": str(target)})
    else:
        print(printable(f"Wrote {count:,} items to {target}"))


@contextmanager
def _written_last(target: "PathLike") -> Iterator[IO[bytes]]:
    """Yield a temporary file, and copy it to the target once it is whole."""
    from ragtide.files import io_errors

    with io_errors(Path(tempfile.gettempdir())), tempfile.TemporaryFile() as draft:
        yield draft
        draft.seek(0)
        with io_errors(target):
            # On S3, making a folder would try to make the bucket.
            if isinstance(target, Path):
                target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as file:
                shutil.copyfileobj(draft, file)
