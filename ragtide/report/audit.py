"""What people's labels say of a run: of its judge, of the raters, and of the true means."""

from collections import defaultdict
from itertools import takewhile
from statistics import fmean
from typing import Any

import numpy as np

from ragtide.history.store import Store, rows
from ragtide.metrics.stats.agreement import agreement, among_raters
from ragtide.metrics.stats.correction import FEWEST_LABELS, corrected
from ragtide.records import Row

RANDOM_ORDER = "md5(metric || ':' || item_id)"
"""Every run has this order, so that the labels of unchanged answers stay at the head of the queue."""

_METRICS = """
select metric, bool_or(status = 'pending') as human, count(subject) as items from scores
group by metric having items > 0 order by human desc, metric
"""
_SCORES = f"""
select item_id, subject, value, passed, weight, conversation_id from scores join items using (item_id)
where metric = $1 and status = 'scored' order by {RANDOM_ORDER}
"""
_LABELS = "from labels semi join (from scores where metric = $1) using (subject)"


def audits(store: Store, run_id: str) -> dict[str, Row]:
    """Return an audit of each metric that people can label, by the metric's name."""
    found = {}
    with store.connect(["scores", "items", "labels"], runs=[run_id]) as connection:
        for metric in rows(connection, _METRICS):
            name, given = metric.pop("metric"), defaultdict(list)
            for label in rows(connection, _LABELS, name):
                given[label["subject"]].append(label)
            decided = {key: [a for a in own if a["value"] is not None] for key, own in given.items()}
            found[name] = metric | {
                "labelled": len(given),
                "undecided": sum(not own for own in decided.values()),
                "raters": sorted({label["rater"] for own in given.values() for label in own}),
                "among_raters": among_raters([[a["passed"] for a in own] for own in decided.values()]),
                **dict.fromkeys(("agreement", "corrected")),
                "random": 0,
                "next": None,
            }
            if any(decided.values()) and not metric["human"]:
                found[name] |= _of_judge(rows(connection, _SCORES, name), decided)
    return found


def _of_judge(scores: list[Row], labels: dict[str, list[Row]]) -> dict[str, Any]:
    pairs = [
        (label["passed"], score["passed"], score["conversation_id"])
        for score in scores
        for label in labels.get(score["subject"], ())
    ]
    people, judge, groups = zip(*pairs, strict=True)
    measures = agreement(people, judge, groups, (0.5, 0.5), seed=0)
    # The sample ends at the first unlabelled item, because later ones may not have been picked at random.
    drawn = takewhile(labels.__contains__, filter(None, (score["subject"] for score in scores)))
    sample = {key: fmean(label["value"] for label in labels[key]) for key in drawn if labels[key]}
    result = {
        "agreement": {"share": fmean(said == own for said, own, _ in pairs), "labels": len(pairs)}
        | {key: measures[key] for key in ("balanced_accuracy", "kappa", "confusion")},
        "random": len(sample),
        "next": next((s["item_id"] for s in scores if s["subject"] and s["subject"] not in labels), None),
    }
    if len(sample) >= FEWEST_LABELS:
        result["corrected"] = corrected(
            np.array([score["value"] for score in scores]),
            np.array([sample.get(score["subject"], np.nan) for score in scores]),
            np.array([score["subject"] is not None for score in scores]),
            np.array([score["weight"] for score in scores]),
            np.unique([score["conversation_id"] for score in scores], return_inverse=True)[1],
        )
    return result


def audit_lines(audit: Row) -> list[str]:
    """Return an audit as sentences, for both the terminal and the pages."""
    lines = [f"{audit['labelled']:,} of {audit['items']:,} items are labelled"]
    lines[0] += f", by {', '.join(audit['raters'])}." if audit["raters"] else "."
    if audit["undecided"]:
        lines.append(f"Left out, because no rater gave them a value: {audit['undecided']:,}.")
    if judge := audit["agreement"]:
        measures = [
            f"{title} {found['value']:.2f} [{found['low']:.2f}, {found['high']:.2f}]"
            for title, key in (("balanced accuracy", "balanced_accuracy"), ("kappa", "kappa"))
            if (found := judge[key])["value"] is not None
        ]
        text = f"On pass or fail, the judge agrees with {judge['share']:.1%} of the labels"
        lines.append("; ".join([text, *measures]) + ".")
    if raters := audit["among_raters"]:
        alpha = "" if raters["alpha"] is None else f"; Krippendorff's alpha {raters['alpha']:.2f}"
        lines.append(
            f"Raters agree {raters['share']:.1%} of the time "
            f"on the items that they share ({raters['items']:,}){alpha}."
        )
    if mean := audit["corrected"]:
        interval = "" if mean["low"] is None else " [{low:.3f}, {high:.3f}]".format(**mean)
        lines.append(
            f"Corrected for the judge's bias with {audit['random']:,} labels, "
            f"the mean is {mean['mean']:.3f}{interval}."
        )
    elif audit["labelled"] and not audit["human"]:
        lines.append(
            f"A corrected mean needs labels on the first {FEWEST_LABELS} items of the random queue, "
            f"with none skipped, and has {audit['random']:,}."
            + (f" The next is item {audit['next']}." if audit["next"] else "")
        )
    return lines
