"""`dimensions`: the store's library of reusable dimensions."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ragtide.cli.options import JsonOption, SetOption, StoreOption, open_store, print_json
from ragtide.errors import BadInput

if TYPE_CHECKING:
    from ragtide.history.library import Entry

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
