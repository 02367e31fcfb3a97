"""`questions write`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from ragtide.cli.flows import flows
from ragtide.cli.options import JsonOption, SetOption, StoreOption, print_json
from ragtide.cli.running import DirectOption, DryOption

ModelOption = Annotated[
    str | None,
    typer.Option(help="openai/NAME or bedrock/ID. Default: the suite's generator, or else its judge."),
]
BudgetOption = Annotated[float | None, typer.Option(help="Stop before more than this is spent.")]
PriceOption = Annotated[
    str | None, typer.Option(metavar="INPUT,OUTPUT", help="The model's price for a million tokens.")
]


def write(
    source: Annotated[
        str, typer.Argument(metavar="DOCS", help="A folder of documents, on disk or S3, or a suite file.")
    ],
    count: Annotated[int, typer.Option("-n", "--count", min=1, max=5000, help="How many questions.")] = 100,
    output: Annotated[
        str | None,
        typer.Option("-o", "--output", help="Default: the suite's dataset, or else questions.jsonl."),
    ] = None,
    model: ModelOption = None,
    mix: Annotated[
        str | None,
        typer.Option(
            metavar="KIND=WEIGHT,...", help="Of fact, reasoning, two_documents, follow_up and unanswerable."
        ),
    ] = None,
    like: Annotated[str | None, typer.Option(metavar="FILE", help="Real questions, as the style.")] = None,
    seed: Annotated[int, typer.Option(help="Another seed draws other passages.")] = 0,
    budget: BudgetOption = None,
    price: PriceOption = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the output if it exists.")] = False,
    set_: SetOption = None,
    dry: DryOption = False,
    direct: DirectOption = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a set of questions from documents, with a model."""
    with flows(direct or dry, has_resume=False) as call:
        from ragtide.files import resolve_path
        from ragtide.questions.kinds import parse_mix
        from ragtide.questions.writer import writer_model
        from ragtide.run.writing_request import WritingRequest, with_price, writing_suite
        from ragtide.suite.loading import DEFAULT_SUITE, is_suite_file, parse_assignments

        settings = parse_assignments(set_ or []) | ({} if budget is None else {"budget": budget})
        suite = writing_suite(source, settings, store, output, model)
        request = WritingRequest(
            with_price(suite, model, price) if price else suite,
            resolve_path(output) if output else suite.dataset,
            count,
            model,
            None if mix is None else parse_mix(mix),
            resolve_path(like) if like else None,
            seed,
            force,
            dry,
        )
        # The commonest mistakes are reported at once, without waiting for Prefect.
        writer_model(suite, model)
        request.check_output()
        summary = call("write_questions", request)
    if as_json:
        print_json(summary)
    elif dry:
        _print_estimate(summary)
    elif request.output != suite.dataset:
        _print_summary(summary, None)
    elif is_suite_file(Path(source)):
        _print_summary(summary, ["run", source])
    else:
        fits_init = request.output == resolve_path("questions.jsonl") and not DEFAULT_SUITE.exists()
        _print_summary(summary, ["init", "--docs", source] if fits_init else None)


def _usage(summary: dict[str, Any]) -> str:
    from ragtide.report.terminal import cost_text

    cost = "unknown" if summary["cost"] is None else cost_text(summary["cost"])
    return "Tokens: {input_tokens:,} in, {output_tokens:,} out. ".format(**summary) + f"Cost: {cost}."


def _print_estimate(summary: dict[str, Any]) -> None:
    from ragtide.report.terminal import say

    say(
        "Dry run: {drafts:,} drafts from {documents:,} documents. No model was called.".format(**summary),
        "bold",
    )
    say(
        "Calls to {model}: about {calls:,} to make, {reused:,} to reuse. ".format(**summary) + _usage(summary)
    )
    say("This leaves out retries, a model's hidden reasoning, and the drafts that replace dropped ones.")
    if summary["exhausted"]:
        say("The documents are too few or too short for {requested:,} questions.".format(**summary), "yellow")
    if summary["budget"] and (summary["cost"] or 0) + summary["spent"] > summary["budget"]:
        say(
            "That does not fit the budget of {budget:g}, so it would stop on the way.".format(**summary),
            "yellow",
        )


def _print_summary(summary: dict[str, Any], following: list[str] | None) -> None:
    from ragtide.questions.screening import REASONS
    from ragtide.report.terminal import print_table, say

    say("Wrote {written:,} questions to {output}.".format(**summary), "bold")
    if summary["copy"]:
        say("The old set is kept as {copy}.".format(**summary))
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in summary["categories"].items())
    say(kinds + ". They cover {documents_covered:,} of {documents:,} documents.".format(**summary))
    if summary["shortfall"]:
        why = "The documents gave no more." if summary["exhausted"] else "Too many drafts were dropped."
        say("That is {shortfall:,} short of the {requested:,} asked for. ".format(**summary) + why, "yellow")
    if dropped := summary["dropped"]:
        say(f"\n{sum(dropped.values()):,} of {summary['drafts']:,} drafts were dropped.")
        print_table(["reason", "drafts"], ([REASONS[reason], count] for reason, count in dropped.items()))
    say(
        "\nCalls: {calls:,} made, {failed:,} of them failed, {reused:,} reused. ".format(**summary)
        + _usage(summary)
    )
    for failure, count in summary["failures"].items():
        say(f"{count:,} got no result: {failure}", "yellow")
    say("The questions are model-written, by {model}. Read some before you rely on them.".format(**summary))
    if following:
        say(f"Next: ragtide {shlex.join(following)}")
