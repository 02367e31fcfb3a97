"""Undoing what `ragtide export` does to a table, so that it scores the same when it is run again."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from ragtide.datasets.jsonl import Problems
from ragtide.datasets.source import Record, Source

_OWN = {"item_id", "conversation_id", "turn", "question", "stratum", "weight"}
_GUARD = re.compile(r"\A'(?=\s*[-=+@＝＋－＠]|[\t\r\n])")
_CUT = "[cut: too long for Excel]"


def undo_export(source: Source, guarded: bool, problems: Problems) -> Source:
    """Undo an export's changes, and leave any other file as it is.

    `guarded` says that cells that look like formulas were given an apostrophe.
    """
    if not source.column_sets or not all(_OWN.issubset(shape) for shape in source.column_sets):
        return source
    # These two tags reach the judges, but only under their own names.
    names = {f"tag.{tag}": tag for tag in ("history", "reference_contexts")}

    def records() -> Iterator[tuple[int, Record]]:
        for line, record in source.records:
            record = {
                names.get(name, name): _GUARD.sub("", cell).strip() if guarded and not source.typed else cell
                for name, cell in record.items()
            }
            if not source.typed:
                if (gold := record.get("gold_ids")) and not gold.startswith("["):
                    record["gold_ids"] = json.dumps([gold])
                for name in ("question", "reference", "answer"):
                    if record.get(name, "").endswith(_CUT):
                        problems.add(line, f'"{name}" was cut to fit Excel. Export the run as parquet.')
            missing = (record.get("missing") or "").split()
            yield line, {name: cell for name, cell in record.items() if name not in missing}

    column_sets = [[names.get(name, name) for name in shape] for shape in source.column_sets]
    return replace(source, column_sets=column_sets, records=records())
