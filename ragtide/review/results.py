"""The items behind an audit's figures: where the judge and people differ, and what people wrote."""

from collections import defaultdict

from ragtide.history.labels import SKIPPED
from ragtide.records import Row
from ragtide.review.queue import Queue


def differences(queue: Queue) -> list[Row]:
    """Return the items on which the judge and a rater differ, with what both were shown."""
    if queue.human:
        return []
    labels = defaultdict(list)
    for row in queue.latest():
        if row["label"] is not None:
            labels[row["subject"]].append(row)
    differing = [
        subject
        for subject, own in labels.items()
        if any({label["passed"], queue.entries[subject]["passed"]} == {True, False} for label in own)
    ]
    cases = queue.cases(differing) if differing else {}
    return [
        queue.with_verdict(subject, labels[subject]) | {"shown": queue.form.screen(case)}
        for subject, case in cases.items()
    ]


def comments(queue: Queue) -> list[Row]:
    """Return each comment that was saved with a label or a skip, oldest first."""
    return [
        queue.with_verdict(row["subject"], [row])
        for row in queue.latest()
        if row["comment"] and (row["label"] is not None or row["drawn"] == SKIPPED)
    ]
