"""A comparison as titled tables, which the terminal and Markdown both print."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ragtide.metrics.stats.comparison import FAILED, SYSTEM, VALUE, direction
from ragtide.metrics.stats.estimates import ALL
from ragtide.records import Row

CHANGES = {"pushed_out": "pushed out", "not_retrieved": "no longer retrieved"}


class Block(NamedTuple):
    """A line of text, and the table under it if there are rows. The first `left` columns hold text."""

    text: str
    headers: list[str] = []  # noqa: RUF012
    rows: list[list[str]] = []  # noqa: RUF012
    left: int = 1


def mark(row: Row, comparison: Row, findings: Sequence[Row] = ()) -> str:
    """Return the word beside a change: its direction where that is sure, else what the gate made of it."""
    if sure := direction(row, comparison["higher_is_better"]):
        return sure
    own = comparison["old"], row["metric"], row["measure"]
    for finding in findings if row["gated"] else ():
        if (finding["against"], finding["metric"], finding["measure"]) == own:
            return (
                "in doubt" if finding["verdict"] != "fail" else "repeatable" if row["repeatable"] else "fails"
            )
    return ""


def row_name(row: Row) -> str:
    if row["measure"] != VALUE:
        return "failed calls of the system" if row["measure"] == FAILED else f"{row['metric']}, n/a share"
    return str(row["metric"]) + ("" if row["slice"] == ALL else f", {row['slice'].removeprefix('stratum=')}")


def failing_metrics(item: Row) -> str:
    return ", ".join("the system's call" if name == SYSTEM else name for name in item["metrics"])


def comparison_blocks(
    comparison: Row, title: str, details: bool, findings: Sequence[Row] = ()
) -> Iterator[Block]:
    """Yield a comparison's tables.

    Without `details`, causes and documents are shown only where something got worse.
    """

    def found(row: dict[str, Any]) -> str:
        return mark(row, comparison, findings)

    def cells(row: dict[str, Any]) -> list[str]:
        unknown = row["low"] is None
        return [
            row_name(row),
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
    yield Block(f"{title}, {_basis(comparison)}", headers, list(map(cells, main)))
    for name, why in comparison["not_compared"].items():
        yield Block(f"{name} is not compared: {why}.")
    if count := comparison["newly_failing"]["count"]:
        failing = [
            [item["item_id"], _shortened(item["question"]), failing_metrics(item)]
            for item in comparison["newly_failing"]["items"][:10]
        ]
        first = f", the first {len(failing)} of {count:,}" if count > len(failing) else ""
        yield Block(f"Items that newly fail{first}", ["item", "question", "fails"], failing, 3)
    if not details and set(map(found, main)) <= {"", "better"}:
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
            _shortened(r["question"]),
            f"{r['old']:.2f}",
            f"{r['new']:.2f}",
        ]
        for r in comparison["moved_most"]
    ]
    if details and moved:
        yield Block("Items that moved most", ["metric", "item", "question", "old", "new"], moved, 3)


def _basis(comparison: Row) -> str:
    items = comparison["items"]
    if not comparison["paired"]:
        return "by the means of {only_old:,} old and {only_new:,} new items".format(**items)
    unmatched = " ({only_old:,} only in the old run, {only_new:,} only in the new)".format(**items)
    return f"on {items['matched']:,} matched items{unmatched * bool(items['only_old'] or items['only_new'])}"


def _shortened(question: str) -> str:
    return " ".join(question.split())[:60]
