"""How large a dataset may be. docs/datasets.md states the same figures."""

from ragtide.errors import BadInput

BYTES = 2_000_000_000
"""This limits a file, and what a workbook or a parquet file unpacks to."""
CHARACTERS = 20_000_000
"""This limits a line or a cell."""
ROWS = 10_000_000
COLUMNS = 20_000
CELLS = 50_000_000
"""This limits a sheet, and counts empty cells too."""
DEPTH = 100

TOO_DEEP = f"this is nested more than {DEPTH} levels deep. Flatten it."
TOO_LONG = f"this is longer than {CHARACTERS:,} characters, the limit. Shorten it."


def check_limit(path: object, amount: int, limit: int, what: str) -> None:
    if amount > limit:
        raise BadInput(
            f"{path}: it holds more than {limit:,} {what}, the limit. Remove what is not needed, or split it."
        )


def too_deep(value: object) -> bool:
    level = [value]
    for _ in range(DEPTH + 1):
        if not (nests := [entry for entry in level if isinstance(entry, list | dict)]):
            return False
        level = [inner for nest in nests for inner in (nest.values() if isinstance(nest, dict) else nest)]
    return True
