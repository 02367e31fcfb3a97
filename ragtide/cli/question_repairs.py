"""`questions refresh`."""

from pathlib import Path
from typing import Annotated

import typer

from ragtide.cli.flows import flows, resumable
from ragtide.cli.options import JsonOption, SetOption, StoreOption, print_json
from ragtide.cli.question_checks import SuiteArgument
from ragtide.cli.question_writing import BudgetOption, ModelOption, PriceOption
from ragtide.cli.running import DirectOption, DryOption
from ragtide.errors import BadInput, Stopped


def refresh(
    suite: SuiteArgument = Path("ragtide.toml"),
    drop_gone: Annotated[
        bool, typer.Option("--drop-gone", help="Remove the questions whose evidence is gone.")
    ] = False,
    add: Annotated[
        int | None,
        typer.Option(
            min=0, max=5000, help="Questions for new documents. Default: as many each as the others."
        ),
    ] = None,
    model: ModelOption = None,
    budget: BudgetOption = None,
    price: PriceOption = None,
    set_: SetOption = None,
    dry: DryOption = False,
    direct: DirectOption = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Update moved sources, rewrite stale references, and add questions for new documents."""
    with flows(direct or dry, has_resume=False) as call:
        from ragtide.report.repairs_text import repair_blocks
        from ragtide.report.run_text import print_blocks
        from ragtide.run.writing_request import with_price
        from ragtide.suite.loading import load_suite, parse_assignments

        settings = parse_assignments(set_ or []) | ({} if budget is None else {"budget": budget})
        loaded = load_suite(suite, settings, store)
        loaded = with_price(loaded, model, price) if price else loaded
        result = call("refresh_questions", loaded, drop_gone, model, add, dry)
    if as_json:
        print_json(result)
    else:
        print_blocks(repair_blocks(result))
    if result["unwritable"]:
        raise BadInput(
            f"{result['unwritable']} No model was called. Make the repairs by hand, or save the set as "
            "JSON Lines in UTF-8."
        )
    if result["stopped"]:
        with resumable(has_resume=False):
            raise Stopped(result["stopped"])
