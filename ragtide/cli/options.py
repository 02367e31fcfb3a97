"""What the commands share: the store option, and JSON output."""

import json
import math
import re
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from ragtide.history.store import Store

StoreOption = Annotated[
    str | None,
    typer.Option(
        "--store",
        help="The store's folder or s3:// address. Default: RAGTIDE_STORE, else the suite's, else .ragtide.",
    ),
]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")
]
RunArgument = Annotated[str, typer.Argument(help="A run's id, a prefix of it, or latest.")]
MarkdownOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a Markdown summary.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]


def open_store(store: str | None) -> "Store":
    from ragtide.history.store import Store
    from ragtide.progress import notice
    from ragtide.suite.loading import find_store

    root = find_store(store)
    notice(
        f"Store: {root}"
        + ("" if "://" in str(root) or root.exists() else " (there is none here yet; --store names another)")
    )
    return Store(root)


def print_json(data: object) -> None:
    text = json.dumps(_plain(data), ensure_ascii=False, indent=2, default=str)
    # JSON leaves these control characters as they are, and a terminal would obey them.
    print(re.sub("[\x7f-\x9f]", lambda match: f"\\u{ord(match[0]):04x}", text))


def _plain(value: object) -> object:
    if isinstance(value, dict):
        return {str(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal):
        # DuckDB sums whole numbers into decimals.
        return int(value) if value == int(value) else float(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value
