"""`questions check`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from ragtide.cli.options import JsonOption, SetOption, StoreOption, print_json

SuiteArgument = Annotated[Path, typer.Argument(metavar="SUITE", help="A suite file (.toml).")]


def check(
    suite: SuiteArgument = Path("ragtide.toml"),
    set_: SetOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Give each question's state against the documents as they are now. No model is called."""
    from ragtide.report.run_text import print_blocks
    from ragtide.report.states_text import state_blocks
    from ragtide.run.question_set import checked_questions
    from ragtide.suite.loading import load_suite, parse_assignments

    with checked_questions(load_suite(suite, parse_assignments(set_ or []), store)) as questions:
        found = questions.as_json()
    if as_json:
        print_json(found)
    else:
        print_blocks(state_blocks(Counter(row["state"] for row in found), found))
