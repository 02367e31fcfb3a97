"""`dimensions`: the store's library of reusable dimensions."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ragtide.cli.options import JsonOption, SetOption, StoreOption, open_store, print_json
from ragtide.cli.running import DryOption, JudgeOption, settings_of
from ragtide.errors import BadInput

if TYPE_CHECKING:
    from ragtide.history.library import Entry
    from ragtide.run.trying import Cost, Tried

app = typer.Typer(help="Keep dimensions in the store, for any suite to use by name.", no_args_is_help=True)
NameArgument = Annotated[str, typer.Argument(help="The dimension's name.")]
ReleaseOption = Annotated[
    list[str] | None, typer.Option(metavar="SUITE", help="A suite that no longer needs it. Repeatable.")
]


@app.command()
def add(
    file: Annotated[Path, typer.Argument(help="A TOML file with [dimensions.NAME] sections.")],
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add the dimensions of a file."""
    from ragtide.suite import library

    added = library.add(open_store(store), file, library.read_definitions(file))
    _done([_row(*pair) for pair in added.items()], f"Added {', '.join(added)}.", as_json)


@app.command("list")
def list_(
    search: Annotated[str, typer.Option(help="Only names that contain this.")] = "",
    kinds: Annotated[list[str] | None, typer.Option("--type", help="Only this type. Repeatable.")] = None,
    sort: Annotated[
        Literal["newest", "oldest", "name"], typer.Option(help="By creation time, or name.")
    ] = "newest",
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the library."""
    from ragtide.history.library import read_library
    from ragtide.report.terminal import print_table
    from ragtide.suite import library

    found = library.search(read_library(open_store(store)), search, kinds or [], sort)
    rows = [_row(*pair) for pair in found.items()]
    if as_json:
        print_json(rows)
    else:
        cells = (
            [r["name"], r["type"], r["version"], f"{r['created_at']:%Y-%m-%d %H:%M}", r["description"]]
            for r in rows
        )
        print_table(["name", "type", "version", "created (UTC)", "description"], cells, left=5)


@app.command()
def show(name: NameArgument, store: StoreOption = None, as_json: JsonOption = False) -> None:
    """Show a dimension, and the suites that use it."""
    from ragtide.history.library import read_library
    from ragtide.suite import library

    opened = open_store(store)
    row = _row(name, library.find(read_library(opened), name))
    row["used_by"] = sorted(set(library.users(opened, name).values()))
    _done(row, "\n".join(f"{key}: {value}" for key, value in row.items() if value not in ("", [])), as_json)


@app.command()
def edit(
    name: NameArgument,
    file: Annotated[Path | None, typer.Argument(help="A TOML file with the settings to change.")] = None,
    set_: SetOption = None,
    rename: Annotated[str | None, typer.Option(metavar="NAME", help="Give it this name.")] = None,
    preset: Annotated[
        str | None, typer.Option(help="Switch preset. This replaces the prompt and labels.")
    ] = None,
    reset_prompt: Annotated[
        bool, typer.Option("--reset-prompt", help="Go back to the preset's prompt.")
    ] = False,
    release: ReleaseOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Change a dimension, from the next run on. Past runs keep the version that they used."""
    from ragtide.suite import library
    from ragtide.suite.loading import parse_assignments, read_toml

    changes = read_toml(file) if file else {}
    if file and "dimensions" in changes:
        changes = library.read_definitions(file).get(name, {})
        if not changes or not isinstance(changes, dict):
            raise BadInput(f"{file}: there is no section [dimensions.{name}]. Add it.")
    changes |= parse_assignments(set_ or [])
    new_name = str(changes.pop("name", name)) if rename is None else rename
    if preset:
        changes["preset"] = preset
    elif not (changes or reset_prompt or new_name != name):
        raise BadInput("Nothing to change. Give a file, --set, --rename, --preset or --reset-prompt.")
    entry = library.edit(
        open_store(store), name, changes, new_name, reset_prompt or bool(preset), release or []
    )
    _done(
        _row(new_name, entry),
        f"Saved version {entry.version} of {new_name}. It applies from the next run.",
        as_json,
    )


@app.command()
def delete(
    name: NameArgument,
    release: ReleaseOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Delete a dimension that no suite uses. Past runs keep their scores."""
    from ragtide.suite import library

    library.delete(open_store(store), name, release or [])
    _done({"deleted": name}, f"Deleted {name}.", as_json)


@app.command("try")
def try_(
    dimension: Annotated[
        str, typer.Argument(help="A dimension of the suite or the library, or a TOML file that holds one.")
    ],
    run: Annotated[str, typer.Option(help="The run whose answers to score.")] = "latest",
    count: Annotated[int, typer.Option("-n", min=1, max=20, help="How many answers.")] = 10,
    suite: Annotated[
        Path | None, typer.Option(help="The suite whose judge and budget to use. Default: the run's own.")
    ] = None,
    judge: JudgeOption = None,
    set_: SetOption = None,
    dry: DryOption = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score a few answers of a run with a dimension. No run is left in the history."""
    from ragtide.progress import notice
    from ragtide.report.terminal import say
    from ragtide.run.rescoring import rescoring_request
    from ragtide.run.trying import prepare_try
    from ragtide.suite import library

    request, original = rescoring_request(run, suite, settings_of(set_, judge), store)
    name, definition = library.to_try(request.suite, dimension)
    if judge:
        definition = definition.model_copy(update={"judge": None})
    prepared = prepare_try(request.suite, name, definition, original, count)
    found = prepared.estimate()
    (say if dry and not as_json else notice)(_cost_text(found))
    if not dry:
        found = tried = prepared.score()
        if not as_json:
            _print_tried(tried)
    if as_json:
        print_json({"dimension": name, "dry_run": dry, **found})


def _cost_text(cost: "Cost") -> str:
    from ragtide.report.terminal import cost_text

    return (
        f"Answers of run {cost['run_id']}: {cost['items']}. Calls to make: {cost['calls']}. "
        f"Verdicts reused: {cost['reused']}. Estimated cost: {cost_text(cost['cost'])}."
    )


def _print_tried(tried: "Tried") -> None:
    from ragtide.report.terminal import cost_text, print_item, say

    for row in tried["results"]:
        outcome = row["status"] if row["passed"] is None else "passes" if row["passed"] else "does not pass"
        value = None if row["value"] is None else f"{row['value']:.3f}"
        print_item(f"{row['item_id']}: {', '.join(filter(None, [row['label'], value, outcome]))}", row)
    passed = [row["passed"] for row in tried["results"] if row["status"] == "scored"]
    failed = sum(row["status"] == "failed" for row in tried["results"])
    say(
        f"{sum(passed)} of {len(passed)} scored answers pass, and {failed} could not be scored through "
        f"a failure. Calls made: {tried['calls']}. Cost: {cost_text(tried['cost'])}."
    )


def _row(name: str, entry: "Entry") -> dict[str, Any]:
    from ragtide.suite.literals import hidden

    details = dict(vars(entry))
    return {"name": name, **hidden(details.pop("definition")), **details}


def _done(data: object, text: str, as_json: bool) -> None:
    from ragtide.report.terminal import say

    if as_json:
        print_json(data)
    else:
        say(text)
