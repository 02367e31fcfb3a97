"""`sweep`."""

from typing import Annotated

import typer

from ragtide.cli.flows import flows
from ragtide.cli.options import JsonOption, SetOption, StoreOption, print_json
from ragtide.cli.running import (
    DirectOption,
    DryOption,
    FreshOption,
    JudgeOption,
    LimitOption,
    ResumeOption,
    settings_of,
)


def sweep(
    suite: Annotated[str, typer.Argument(metavar="SUITE", help="A suite file (.toml).")],
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=A,B,C", help="Values to try, in place of the suite's [sweep]. Repeatable."),
    ] = None,
    for_: Annotated[
        str | None, typer.Option("--for", metavar="METRIC", help="The metric to improve.")
    ] = None,
    judge: JudgeOption = None,
    set_: SetOption = None,
    limit: LimitOption = None,
    dry: DryOption = False,
    fresh: FreshOption = False,
    resume: ResumeOption = False,
    direct: DirectOption = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find the best settings, and test them against the present ones on held-out questions."""
    with flows(direct or dry) as call:
        from ragtide.files import as_typed
        from ragtide.suite.loading import load_suite
        from ragtide.suite.sweep import parse_vary

        settings = settings_of(set_, judge)
        own = load_suite(as_typed(suite), settings, store).sweep
        table = own.model_dump() if own else {}
        given = {"metric": for_, "vary": parse_vary(vary or [])}
        settings["sweep"] = table | {key: value for key, value in given.items() if value}
        found = call("sweep", suite, settings, store, limit=limit, fresh=fresh, resume=resume, dry=dry)
    from ragtide.report.run_text import print_forecast
    from ragtide.report.sweep_text import print_sweep
    from ragtide.report.terminal import say

    if as_json:
        print_json(found)
    elif dry:
        print_forecast(found)
        say(
            "{entrants} settings would take {evaluations:,} evaluations, if the dearest stayed in.".format(
                **found
            )
        )
    else:
        print_sweep(found)
