"""`runs`, `show` and `sql`. They never load Prefect."""

import re
from typing import Annotated, Any

import typer

from ragtide.cli.options import JsonOption, RunArgument, StoreOption, open_store, print_json
from ragtide.errors import BadInput


def runs(store: StoreOption = None, as_json: JsonOption = False) -> None:
    """List the finished, running and stopped runs, newest first."""
    from ragtide.report import run_text, terminal
    from ragtide.report.run_list import list_runs

    found = list_runs(open_store(store))
    if as_json:
        print_json(found)
    elif found:
        run_text.print_runs(found)
    else:
        terminal.say("No runs yet.")


def show(
    run: RunArgument = "latest",
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a run's summary, with its weakest slices and items."""
    from ragtide.report import run_text, summary, sweep_summary, sweep_text

    opened = open_store(store)
    run_id = opened.find_run(run, sweeps_too=True)
    if opened.is_sweep(run_id):
        (print_json if as_json else sweep_text.print_sweep)(sweep_summary.summarize_sweep(opened, run_id))
        return
    found = summary.summarize(opened, run_id)
    if as_json:
        print_json(found)
    else:
        run_text.print_summary(found, details=True)
        run_text.print_details(found, summary.worst_items(opened, run_id, each=2))


def sql(
    query: Annotated[str, typer.Argument(help="A DuckDB query, such as: from scores limit 5")],
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Query the history."""
    import duckdb

    from ragtide.history import views
    from ragtide.history.damage import rereading
    from ragtide.history.schemas import TABLES, VIEWS
    from ragtide.report import terminal

    # Opening a view reads each of its files, so only those that the query names are opened.
    words = set(re.findall(r"\w+", query.lower().replace("trends", "estimates")))
    opened, wanted = open_store(store), [] if words & {"tables", "duckdb_views"} else words & TABLES.keys()

    def ask() -> tuple[list[str], list[tuple[Any, ...]]]:
        with views.connect(opened, wanted, own=True) as connection:
            try:
                result = connection.sql(query)
                return ([], []) if result is None else (result.columns, result.fetchall())
            except (
                duckdb.ParserException,
                duckdb.BinderException,
                duckdb.CatalogException,
                duckdb.DataError,
            ) as error:
                raise BadInput(f"{error}\nThe views are: {', '.join([*TABLES, *VIEWS])}.") from error

    try:
        names, rows = rereading(ask)
    except duckdb.Error as error:
        raise BadInput(str(error)) from error
    if not as_json:
        terminal.print_table(names, rows, left=len(names), fit=len(names) <= 8)
        return
    # Two columns can share a name, and two keys cannot.
    keys = [f"{name}_{count}" if (count := names[:i].count(name)) else name for i, name in enumerate(names)]
    print_json([dict(zip(keys, row, strict=True)) for row in rows])
