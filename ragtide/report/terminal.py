"""Lines, tables and numbers for a person at a terminal."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table

from ragtide.errors import printable

_LONG = 50


def say(text: str = "", style: str | None = None) -> None:
    _console().print(printable(text), style=style, soft_wrap=True)


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1, fit: bool = True
) -> None:
    """Print a table whose first `left` columns hold text, and the others numbers.

    `fit` wraps cells to the terminal's width.
    """
    console, names = _console(fit), list(map(printable, headers))
    cells = [[printable("" if cell is None else str(cell)) for cell in row] for row in rows]
    # Rich takes a millisecond to lay out a row, which only wrapping calls for.
    if len(cells) > _LONG and (lines := _unwrapped([names, *cells], left, console.width)):
        console.out(lines[0], style="bold")
        console.out("\n".join(["─" * cell_len(lines[0]), *lines[1:]]))
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, name in enumerate(names):
        table.add_column(name, justify="left" if position < left else "right", overflow="fold")
    for row in cells:
        table.add_row(*row)
    console.print(table)


def _unwrapped(rows: list[list[str]], left: int, width: int) -> list[str]:
    """Return a line for each row, or no lines if a cell needs more than one."""
    if any("\n" in cell or "\t" in cell for row in rows for cell in row):
        return []
    columns = []
    for position, cells in enumerate(zip(*rows, strict=True)):
        lengths = list(map(cell_len, cells))
        widest = max(lengths)
        padded = zip(cells, (" " * (widest - length) for length in lengths), strict=True)
        columns.append([cell + gap if position < left else gap + cell for cell, gap in padded])
    lines = ["  ".join(row) for row in zip(*columns, strict=True)]
    return lines if cell_len(lines[0]) <= width else []


def print_item(title: str, row: dict[str, Any]) -> None:
    say(title)
    for key in ("question", "reference", "answer", "reason"):
        if value := row.get(key):
            text = " ".join((value if isinstance(value, str) else " | ".join(value)).split())
            say(f"  {key}: {text[:300]}{'…' * (len(text) > 300)}")


def cost_text(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    return f"{cost:,.2f}" if cost >= 1 else f"{cost:.6f}".rstrip("0").rstrip(".")


def interval_cells(row: dict[str, Any], key: str = "mean") -> list[str]:
    mean = "-" if row[key] is None else f"{row[key]:.3f}"
    return [mean, "-" if row["low"] is None else f"[{row['low']:.3f}, {row['high']:.3f}]"]


def percent_text(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def count_text(count: int | None) -> str:
    return "-" if count is None else f"{count:,}"


def seconds_text(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.{int(seconds < 0.01)}f} ms"


def _console(fit: bool = True) -> Console:
    width = None if sys.stdout.isatty() and fit else 1_000_000
    return Console(markup=False, highlight=False, emoji=False, width=width)
