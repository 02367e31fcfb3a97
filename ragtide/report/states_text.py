"""The questions that the documents have left behind, as tables."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from ragtide.records import Row
from ragtide.report.comparison_text import Block

_ORDER = ("intact", "moved", "changed", "gone", "unknown")


def state_blocks(
    counts: Mapping[str, int], listed: Sequence[Row], most: int | None = None
) -> Iterator[Block]:
    """Yield the count of each state, and the `listed` questions that moved, changed or are gone."""
    said = ", ".join(f"{counts[state]:,} {state}" for state in _ORDER if counts.get(state))
    yield Block(f"Questions, against the documents: {said}.")
    moves = Counter((move["old"], move["new"]) for row in listed for move in row["moves"])
    if moves:
        rows = [[old or "-", new, f"{count:,}"] for (old, new), count in moves.most_common(most)]
        yield Block("Sources that moved", ["from", "to", "questions"], rows, 2)
    for state, title, headers in (
        ("changed", "Stale references, to review", ["item", "question", "the document said", "it says now"]),
        ("gone", "Evidence that is gone", ["item", "question", "the document said", "source"]),
    ):
        rows = [
            [row["id"], row["question"], edit["old"], edit["new"] or edit["source"] or "-"]
            for row in listed
            for edit in row["edits"]
            if row["state"] == state and (edit["new"] is None) == (state == "gone")
        ][:most]
        if rows:
            first = f", the first {len(rows)} of {counts[state]:,}" if counts[state] > len(rows) else ""
            yield Block(title + first, headers, rows, 4)


def run_state_blocks(questions: Row | None) -> Iterator[Block]:
    """Yield a run's blocks, if any of its questions is not where it was."""
    if questions and questions["listed"]:
        yield from state_blocks(questions["states"], questions["listed"], 10)
