"""The entry point. Commands import what they need as they run, so that `--help` is quick."""

import atexit
import gc
import io
import sys
import traceback
from collections.abc import Callable
from functools import wraps

import typer

from ragtide.cli import (
    bedrock,
    checking,
    continuous,
    dimensions,
    export,
    history,
    pages,
    questions,
    reading,
    rescoring,
    running,
    sweeping,
)
from ragtide.cli.deferring import defer_pandas
from ragtide.errors import RagtideError

app = typer.Typer(
    help="Evaluate RAG systems, with intervals and a history.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _rereading(command: Callable[..., None]) -> Callable[..., None]:
    """Have a command start over where a file of the store is deleted under it, or proves damaged."""

    @wraps(command)
    def call(**arguments: object) -> None:
        from ragtide.history.damage import rereading

        rereading(lambda: command(**arguments))

    return call


def _deferring_pandas(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def call(**arguments: object) -> None:
        defer_pandas()
        command(**arguments)

    return call


for command in (
    running.init,
    checking.check,
    running.run,
    rescoring.rescore,
    sweeping.sweep,
    _rereading(reading.runs),
    _rereading(reading.show),
    _rereading(pages.report),
    _rereading(history.compare),
    history.baseline,
    _rereading(history.trend),
    reading.sql,
    _rereading(export.export),
    _rereading(history.compact),
    history.delete,
    continuous.serve,
    continuous.synced,
    pages.ui,
    pages.review,
    running.calibrate,
):
    # Two of these need no pyarrow, and the others start their server before they import any.
    is_spared = command in (running.init, running.run, rescoring.rescore, sweeping.sweep, continuous.synced)
    app.command()(command if is_spared else _deferring_pandas(command))
app.add_typer(dimensions.app, name="dimensions")
app.add_typer(questions.app, name="questions")
app.add_typer(bedrock.app, name="bedrock")


def main() -> None:
    # A run makes millions of small objects and few cycles. The default, 700, collects far too often.
    gc.set_threshold(50_000)
    # This spares the interpreter half a second of tidying as it exits.
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="ragtide")
    except RagtideError as error:
        print(error, *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        print(f"{error}. Check the path, its permissions and the free space.", file=sys.stderr)
        sys.exit(3)
    except Exception:
        # Python's own status for a crash is 1, which CI would read as a failed gate.
        traceback.print_exc()
        sys.exit(3)
