"""What people's labels say of a run: of its judge, of the raters, and of the true means."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile
from statistics import fmean
from typing import Any

import numpy as np

from ragtide.history.store import Store, rows
from ragtide.language.translation import tr
from ragtide.metrics.stats.agreement import agreement, among_raters, leniency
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
                **dict.fromkeys(("agreement", "leniency", "corrected")),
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
    sampled = [
        ([label["passed"] for label in labels[score["subject"]]], score["passed"], score["conversation_id"])
        for score in scores
        if score["subject"] in sample
    ]
    result = {
        "leniency": leniency(sampled, seed=0) if sampled else None,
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
    counts = {"labelled": audit["labelled"], "items": audit["items"], "raters": ", ".join(audit["raters"])}
    if audit["raters"]:
        lines = [tr("{labelled:,} of {items:,} items are labelled, by {raters}.", **counts)]
    else:
        lines = [tr("{labelled:,} of {items:,} items are labelled.", **counts)]
    if audit["undecided"]:
        lines.append(tr("Left out, because no rater gave them a value: {count:,}.", count=audit["undecided"]))
    if audit["agreement"]:
        lines += [*_judge_lines(audit["agreement"]), _leniency_line(audit["leniency"])]
    if audit["among_raters"]:
        lines += _rater_lines(audit["among_raters"])
    if audit["labelled"] and not audit["human"]:
        lines += _correction_lines(audit)
    return lines


def _judge_lines(judge: Row) -> Iterator[str]:
    yield tr("On pass or fail, the judge agrees with {share:.1%} of the labels.", share=judge["share"])
    if judge["balanced_accuracy"]["value"] is not None:
        yield tr(
            "Balanced accuracy is {value:.2f}, and probably between {low:.2f} and {high:.2f}. It gives equal "
            "weight to what people passed and what they failed: 1 is perfect, and 0.5 is guessing.",
            **judge["balanced_accuracy"],
        )
    if judge["kappa"]["value"] is not None:
        yield tr(
            "Kappa is {value:.2f}, and probably between {low:.2f} and {high:.2f}. "
            "It is the judge's agreement with people beyond luck: 1 is perfect, and 0 is luck alone.",
            **judge["kappa"],
        )


def _leniency_line(found: Row | None) -> str:
    if found and found["leans"] == "lenient":
        return tr(
            "The judge is too lenient. In the random sample of {items:,}, it passed {judge_only:,} that "
            "people failed, and failed {people_only:,} that people passed.",
            **found,
        )
    if found and found["leans"] == "strict":
        return tr(
            "The judge is too strict. In the random sample of {items:,}, it failed {people_only:,} that "
            "people passed, and passed {judge_only:,} that people failed.",
            **found,
        )
    return tr("The labels so far do not show that the judge is too strict or too lenient.")


def _rater_lines(raters: Row) -> Iterator[str]:
    yield tr("Raters agree {share:.1%} of the time on the items that they share ({items:,}).", **raters)
    if raters["alpha"] is not None:
        yield tr(
            "Krippendorff's alpha is {alpha:.2f}. "
            "It is the raters' agreement with each other beyond luck: 1 is perfect, and 0 is luck alone.",
            **raters,
        )


def _correction_lines(audit: Row) -> Iterator[str]:
    if mean := audit["corrected"]:
        interval = "" if mean["low"] is None else " [{low:.3f}, {high:.3f}]".format(**mean)
        shown = f"{mean['mean']:.3f}{interval}"
        yield tr(
            "Corrected for the judge's bias with {count:,} labels, the mean is {mean}.",
            count=audit["random"],
            mean=shown,
        )
        return
    yield tr(
        "A corrected mean needs labels on the first {needed} items of the random queue, "
        "with none skipped, and has {count:,}.",
        needed=FEWEST_LABELS,
        count=audit["random"],
    )
    if audit["next"]:
        yield tr("The next is item {item}.", item=audit["next"])
