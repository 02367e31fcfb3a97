"""One run's items to label on one metric, in a random order, shared out among the raters."""

import json
import threading
from collections import defaultdict
from collections.abc import Collection, Sequence
from time import monotonic
from typing import Any

from ragtide.errors import BadInput
from ragtide.history.items import run_items
from ragtide.history.labels import LATEST, SKIPPED, add_labels, given_labels
from ragtide.history.store import Store, in_memory, rows
from ragtide.language.translation import tr
from ragtide.language.words import fold
from ragtide.metrics.cases import conversations
from ragtide.records import Case, Row
from ragtide.report.audit import RANDOM_ORDER
from ragtide.review.form import ReviewForm

AUDIT_SIZE = 100
_SHARED, _HELD = 5, 600
"""Every fifth item goes to two raters, to measure their agreement. A rater holds one for ten minutes."""
_ENTRIES = f"""
select subject, item_id, conversation_id, question, status, value, passed, label, reason
from scores join items using (item_id) where metric = $1 and subject is not null order by {RANDOM_ORDER}
"""
_LATEST = f"""
select run_id, metric, subject, rater, label, passed, comment, drawn from ({LATEST})
where metric = coalesce($1, metric) order by file, item_id
"""
_TURNS = "select item_id from items where conversation_id in (select unnest($1))"


class Queue:
    def __init__(self, store: Store, run_id: str, metric: str) -> None:
        self._store, self.run_id, self.metric = store, run_id, metric
        with store.connect(["scores", "items"], runs=[run_id]) as connection:
            (self._run,) = rows(connection, "select suite, settings from runs")
            self.entries = {row["subject"]: row for row in rows(connection, _ENTRIES, metric)}
            known = rows(connection, "select distinct metric from scores where subject is not null")
        if not known:
            raise BadInput(tr("This run has no judged metric and no human_label dimension to label."))
        if not self.entries:
            raise BadInput(
                tr(
                    'Run {run} has no scores of "{metric}" for people to label. Choose from: {names}.',
                    run=run_id,
                    metric=metric,
                    names=", ".join(sorted(row["metric"] for row in known)),
                )
            )
        self._settings = json.loads(self._run["settings"])
        self.form = ReviewForm(metric, self._settings)
        self.human = next(iter(self.entries.values()))["status"] == "pending"
        self._held: dict[str, tuple[str, float]] = {}
        self._ahead: dict[str, Case] = {}
        self._lock = threading.Lock()

    def sample(self, size: int | None) -> list[str]:
        """Return the label keys to review: by default all of a `human_label`, and a hundred for an audit."""
        return list(self.entries)[: size or (None if self.human else AUDIT_SIZE)]

    def latest(self) -> list[Row]:
        """Return each rater's latest label, skip or undo on each answer, in any run, oldest first."""
        return [row for row in latest_rows(self._store, self.metric) if row["subject"] in self.entries]

    def case(self, subject: str) -> Case:
        """Return an item's case. Its neighbours are read with it, so that most screens need no query."""
        if not (found := self._ahead.get(subject)):
            place = (order := list(self.entries)).index(subject)
            self._ahead = ahead = self.cases(order[max(0, place - 20) : place + 100])
            found = ahead[subject]
        return found

    def cases(self, subjects: Collection[str]) -> dict[str, Case]:
        conversation_ids = [self.entries[subject]["conversation_id"] for subject in subjects]
        with self._store.connect(["items"], runs=[self.run_id]) as connection:
            turns = (
                [row["item_id"] for row in rows(connection, _TURNS, conversation_ids)]
                if conversation_ids
                else []
            )
        own_retrieval = (self._settings["generator"] or {}).get("api") == "retrieve_and_generate"
        joined = run_items(self._store, self.run_id, turns).values()
        found = {item.id: item.case for own in conversations(joined, own_retrieval) for item in own}
        return {subject: found[self.entries[subject]["item_id"]] for subject in subjects}

    def next(
        self, rater: str, size: int | None, skipped_first: bool = False, wanted: str | None = None
    ) -> dict[str, Any]:
        """Return the progress and the rater's next item: an unlabelled one, else one for a second opinion.

        Items that the rater skipped come back only with `skipped_first`, in the order of skipping.
        """
        sample, latest, raters = self.sample(size), self.latest(), defaultdict(set)
        for row in latest:
            if row["label"] is not None:
                raters[row["subject"]].add(row["rater"])
        own = {row["subject"]: row for row in latest if row["rater"] == rater}
        skipped = [subject for subject, row in own.items() if row["drawn"] == SKIPPED and subject in sample]
        if skipped_first and skipped:
            wanted = wanted or skipped[0]
        with self._lock:
            busy = defaultdict(set, {subject: set(names) for subject, names in raters.items()})
            for name, (subject, since) in self._held.items():
                if name != rater and monotonic() - since < _HELD:
                    busy[subject].add(name)
            left = [
                (len(busy[subject]) >= (1 if place % _SHARED else 2), place, subject)
                for place, subject in enumerate(sample)
                if rater not in raters[subject] and subject not in skipped
            ]
            self._held.pop(rater, None)
            if chosen := wanted or (left and min(left)[2]):
                self._held[rater] = chosen, monotonic()
        given_here = [row for row in own.values() if self._is_given_here(row)]
        item = None
        if chosen:
            comment = own.get(chosen, {}).get("comment")
            item = self.form.screen(self.case(chosen)) | {"subject": chosen, "comment": comment}
        return {
            "total": len(sample),
            "labelled": sum(bool(raters[subject]) for subject in sample),
            "own": sum(rater in raters[subject] for subject in sample),
            "skipped": len(skipped),
            "item": item,
            "last": self.with_verdict(given_here[-1]["subject"], given_here[-1:]) if given_here else None,
        }

    def with_verdict(self, subject: str, labels: Sequence[Row]) -> Row:
        """Return an item's question with these labels and the judge's verdict, as a reader sees them."""
        entry = self.entries[subject]

        def named(row: Row, *keys: str) -> Row:
            label = row["label"] and self.form.name_of(row["label"])
            return {"label": label} | {key: row[key] for key in keys}

        return {key: entry[key] for key in ("subject", "item_id", "question")} | {
            "people": [named(label, "rater", "passed", "comment") for label in labels],
            "judge": None if self.human else named(entry, "value", "passed", "reason"),
        }

    def label(self, rater: str, subject: str, said: Sequence[str], comment: str) -> None:
        self._require(subject)
        self._add(self.row(rater, subject, comment) | self.form.valued(self.case(subject), said))

    def skip(self, rater: str, subject: str, comment: str) -> None:
        self._require(subject)
        self._add(self.row(rater, subject, comment) | {"label": None, "drawn": SKIPPED})

    def undo(self, rater: str, subject: str) -> None:
        """Take back the label that the rater gave this item in this run. Its comment is kept for the next."""
        with self._lock:
            if not (label := self._label_of(rater, subject)) or not self._is_given_here(label):
                raise BadInput(tr("You gave this item no label in this run. Load the page again."))
            add_labels(self._store.tables, [self.row(rater, subject, label["comment"] or "")])

    def _require(self, subject: str) -> None:
        if subject not in self.entries:
            raise BadInput(tr("That item is not in this run. Load the page again."))

    def _add(self, row: Row) -> None:
        """Save a row, unless it would replace a label. A request that is sent twice counts once."""
        with self._lock:
            if not (before := self._label_of(row["rater"], row["subject"])):
                add_labels(self._store.tables, [row])
            elif any(before[key] != row[key] for key in ("label", "comment")):
                raise BadInput(
                    tr(
                        "{rater} has labelled this item already, perhaps in another tab, "
                        "and that label stays. Load the page again.",
                        rater=row["rater"],
                    )
                )

    def _label_of(self, rater: str, subject: str) -> Row | None:
        own = (row for row in self.latest() if (row["rater"], row["subject"]) == (rater, subject))
        return next((row for row in own if row["label"] is not None), None)

    def _is_given_here(self, row: Row) -> bool:
        return row["label"] is not None and row["run_id"] == self.run_id

    def row(self, rater: str, subject: str, comment: str) -> Row:
        return {
            "run_id": self.run_id,
            "suite": self._run["suite"],
            "item_id": self.entries[subject]["item_id"],
            "metric": self.metric,
            "subject": subject,
            "rater": rater,
            "comment": comment.strip() or None,
            "drawn": "all" if self.human else "random",
        }


def latest_rows(store: Store, metric: str | None = None) -> list[Row]:
    with in_memory() as connection:
        connection.register("given", given_labels(store.tables))
        return rows(connection, _LATEST, metric)


def raters_of(store: Store) -> list[str]:
    return sorted(set(given_labels(store.tables)["rater"].to_pylist()))


def rater_name(typed: str, known: Collection[str]) -> str:
    """Return the known spelling of a name, or one person would count as two raters that agree."""
    name = " ".join(typed.split())
    if not 0 < len(name) <= 100:
        raise BadInput(tr("A rater needs a name of 1 to 100 characters."))
    return next((other for other in known if fold(other) == fold(name)), name)
