"""`check`."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from ragtide.cli.options import JsonOption, SetOption, StoreOption, print_json


def check(
    suite: Annotated[str, typer.Argument(metavar="SUITE", help="A suite file (.toml).")],
    set_: SetOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Send one question to each of a suite's services, and show how the replies are read."""
    from ragtide.files import as_typed
    from ragtide.suite.loading import load_suite, parse_assignments

    loaded = load_suite(as_typed(suite), parse_assignments(set_ or []), store)
    from ragtide.report.check_text import print_check
    from ragtide.tasks.check import check as check_suite

    # What a user's own function prints must not end up in the JSON.
    with redirect_stdout(sys.stderr):
        result = check_suite(loaded)
    (print_json if as_json else print_check)(result)
    failed = any(service["error"] for service in result["services"])
    raise typer.Exit(0 if result["ok"] else 3 if failed else 2)
