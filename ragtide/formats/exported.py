"""Undoing what `ragtide export` does to a table, so that it scores the same when it is run again."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from ragtide.formats.jsonl import Problems
from ragtide.formats.source import Record, Source

_OWN = {"item_id", "conversation_id", "turn", "question", "stratum", "weight"}
_GUARD = re.compile(r"\A'(?=\s*[-=+@＝＋－＠]|[\t\r\n])")
_CUT = "[cut: too long for Excel]"


def restored(source: Source, guarded: bool, problems: Problems) -> Source:
    """Any other file stays as it is. `guarded`: cells that look like formulas were given an apostrophe."""
    if not source.shapes or not all(_OWN.issubset(shape) for shape in source.shapes):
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

    shapes = [[names.get(name, name) for name in shape] for shape in source.shapes]
    return replace(source, shapes=shapes, records=records())
