"""A comparison as titled tables, which the terminal and Markdown both print."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ragtide.metrics.comparison import VALUE
from ragtide.metrics.estimates import ALL
from ragtide.metrics.verdict import ALPHA, worsened

CHANGES = {"pushed_out": "pushed out", "not_retrieved": "no longer retrieved"}


class Block(NamedTuple):
    """A line of text, and the table under it if there are rows. The first `left` columns hold text."""

    text: str
    headers: list[str] = []  # noqa: RUF012
    rows: list[list[str]] = []  # noqa: RUF012
    left: int = 1


def direction(row: dict[str, Any], higher_is_better: bool) -> str:
    """`worse`, `better`, or nothing where the change may be noise."""
    return "" if row["adjusted_p"] >= ALPHA else "worse" if worsened(row, higher_is_better) > 0 else "better"


def comparison_blocks(comparison: dict[str, Any], title: str, details: bool) -> Iterator[Block]:
    """Without `details`, causes and documents are shown only where something got worse."""
    better, items = comparison["higher_is_better"], comparison["items"]

    def found(row: dict[str, Any]) -> str:
        return direction(row, better[row["metric"]])

    def cells(row: dict[str, Any]) -> list[str]:
        name = row["metric"] + ("" if row["slice"] == ALL else f", {row['slice'].removeprefix('stratum=')}")
        unknown = row["low"] is None
        return [
            name if row["measure"] == VALUE else f"{name}, n/a share",
            *(f"{row[key]:.3f}" for key in ("old_mean", "new_mean")),
            f"{row['difference']:+.3f}",
            "-" if unknown else f"[{row['low']:+.3f}, {row['high']:+.3f}]",
            f"{row['adjusted_p']:.2g}",
            "-" if unknown else f"{row['detectable']:.3f}",
            found(row),
        ]

    rows = comparison["rows"]
    main = [r for r in rows if (r["gated"] or r["slice"] == ALL) and (r["measure"] == VALUE or found(r))]
    headers = ["metric", "old", "new", "change", "95% interval", "adj. p", "detectable", ""]
    unmatched = " ({only_old:,} only in the old run, {only_new:,} only in the new)".format(**items)
    unmatched *= bool(items["only_old"] or items["only_new"])
    yield Block(
        f"{title}, on {items['matched']:,} matched items{unmatched}",
        headers,
        list(map(cells, main)),
    )
    for name, why in comparison["not_compared"].items():
        yield Block(f"{name} is not compared: {why}.")
    if not details and "worse" not in map(found, main):
        return
    if slices := sorted((r for r in rows if r not in main and found(r)), key=lambda row: row["adjusted_p"]):
        yield Block("Slices that changed", headers, list(map(cells, slices[:10])))
    old, new = comparison["causes"].get("old", {}), comparison["causes"]["new"]
    if causes := [[name, f"{old[name]:.1%}", f"{new[name]:.1%}"] for name in old if old[name] or new[name]]:
        yield Block("Bad items, by cause", ["cause", "old", "new"], causes)
    documents = [
        [
            row["source"],
            CHANGES.get(row["change"], row["change"]) + f" by {', '.join(row['by'])}" * bool(row["by"]),
            f"{row['items']:,}",
            f"{row['loss']:.3f}",
        ]
        for row in comparison["documents"][:10]
    ]
    if documents:
        yield Block(
            "Documents behind the items that got worse",
            ["source", "what happened", "items", "loss"],
            documents,
            2,
        )
    moved = [
        [
            r["metric"],
            r["item_id"],
            " ".join(r["question"].split())[:60],
            f"{r['old']:.2f}",
            f"{r['new']:.2f}",
        ]
        for r in comparison["moved_most"]
    ]
    if details and moved:
        yield Block("Items that moved most", ["metric", "item", "question", "old", "new"], moved, 3)
