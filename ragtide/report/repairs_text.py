"""The repairs to a question set, with the old and the new side by side."""

from collections.abc import Iterator, Sequence

from ragtide.records import Row
from ragtide.report.comparison_text import Block
from ragtide.report.terminal import cost_text


def repair_blocks(result: Row) -> Iterator[Block]:
    """Yield a table for each kind of repair, then what is left and what was done."""
    of = {
        kind: [repair for repair in result["repairs"] if repair["kind"] == kind]
        for kind in ("move", "rewrite", "drop", "add")
    }
    tables = {
        "Sources that moved": (
            ["item", "from", "to"],
            [[one["item"], old or "-", new] for one in of["move"] for old, new in one["moves"]],
        ),
        "Rewritten by the model": (
            ["item", "question", "old", "new"],
            [
                [one["item"], one["question"], _answer(one["old"]), _answer(one["new"])]
                for one in of["rewrite"]
            ],
        ),
        "Dropped": (
            ["items", "question", "old"],
            [[_lines(one["old"]["items"]), one["question"], _answer(one["old"])] for one in of["drop"]],
        ),
        "Added by the model": (
            ["source", "question", "new"],
            [
                [_lines(row.get("gold_ids", [])), row["question"], _answer(row)]
                for one in of["add"]
                for row in one["new"]["rows"]
            ],
        ),
        "Left as they are": (
            ["item", "question", "the document said", "it says now", "why"],
            [
                [one["id"], one["question"], edit["old"], edit["new"] or "-", one["why"]]
                for one in result["left"]
                for edit in one["edits"]
            ],
        ),
    }
    for title, (headers, rows) in tables.items():
        if rows:
            yield Block(title, headers, rows, len(headers))
    yield from map(Block, result["notes"])
    if usage := result["usage"]:
        cost = "unknown" if usage["cost"] is None else cost_text(usage["cost"])
        made = "about {calls:,} to make" if result["dry_run"] else "{calls:,} made, {failed:,} of them failed"
        calls = f"Calls to {usage['model']}: {made.format(**usage)}, {usage['reused']:,} reused."
        tokens = "Tokens: {input_tokens:,} in, {output_tokens:,} out.".format(**usage)
        yield Block(f"{calls} {tokens} Cost: {cost}.")
    if result["copies"]:
        yield Block(
            f"Repairs made: {len(result['repairs']):,}. The old set is kept as {', '.join(result['copies'])}."
        )
    elif result["dry_run"]:
        yield Block("This was a dry run. No model was called, and nothing was written.")
    else:
        is_sound = not (result["repairs"] or result["left"] or result["new_documents"])
        yield Block("There is nothing to repair." if is_sound else "Nothing was written.")


def _answer(values: Row) -> str:
    return _lines([*values.get("reference", ()), *(f"“{quote}”" for quote in values.get("evidence", ()))])


def _lines(texts: Sequence[str]) -> str:
    return "\n".join(texts) or "-"
