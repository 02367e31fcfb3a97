"""The `questions` commands."""

import typer

from ragtide.cli import question_checks, question_repairs, question_writing

app = typer.Typer(help="Write question sets from documents, and keep them up to date.", no_args_is_help=True)
app.command()(question_writing.write)
app.command()(question_checks.check)
app.command()(question_repairs.refresh)
