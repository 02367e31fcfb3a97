"""`rescore`."""

from pathlib import Path
from typing import Annotated

import typer

from ragtide.cli.flows import flows
from ragtide.cli.options import JsonOption, RunArgument, SetOption, StoreOption, print_json
from ragtide.cli.running import (
    DirectOption,
    DryOption,
    FreshOption,
    JudgeOption,
    MetricsOption,
    finish,
    settings_of,
)


def rescore(
    run: RunArgument,
    suite: Annotated[
        Path | None, typer.Option(help="The suite whose metrics and judge to use. Default: the run's own.")
    ] = None,
    metric: MetricsOption = None,
    judge: JudgeOption = None,
    set_: SetOption = None,
    dry: DryOption = False,
    fresh: FreshOption = False,
    direct: DirectOption = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score a stored run's answers with the suite's present metrics and judge, as a new run."""
    with flows(direct or dry) as call:
        found = call(
            "rescore", run, settings_of(set_, judge, metric), store, suite=suite, fresh=fresh, dry=dry
        )
    if dry:
        from ragtide.report.run_text import print_forecast

        (print_json if as_json else print_forecast)(found)
    else:
        finish(found, as_json)
