"""Undoing what `ragtide export` does to a table, so that it scores the same when it is run again."""

import json
import re

from ragtide.datasets.source import Record, Table

TAGS = {f"tag.{tag}": tag for tag in ("history", "reference_contexts", "evidence")}
"""These tags reach the metrics, but only under their own names."""
_OWN = {"item_id", "conversation_id", "turn", "question", "stratum", "weight"}
_GUARD = re.compile(r"\A'(?=\s*[-=+@＝＋－＠]|[\t\r\n])")
_CUT = "[cut: too long for Excel]"


def is_export(table: Table) -> bool:
    return bool(table.column_sets) and all(_OWN.issubset(shape) for shape in table.column_sets)


def undo_export(record: Record, table: Table) -> Record:
    """Return a row as it was before the export. Raise ValueError if a part of it is lost."""
    if not table.typed:
        # In a CSV file, cells that look like formulas were given an apostrophe.
        if table.problems.unit == "line":
            record = {name: _GUARD.sub("", cell).strip() for name, cell in record.items()}
        if (gold := record.get("gold_ids")) and not gold.startswith("["):
            record = record | {"gold_ids": json.dumps([gold])}
        for name in ("question", "reference", "answer"):
            if record.get(name, "").endswith(_CUT):
                raise ValueError(f'"{name}" was cut to fit Excel. Export the run as parquet.')
    missing = (record.get("missing") or "").split()
    return {name: cell for name, cell in record.items() if name not in missing}
