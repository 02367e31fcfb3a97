"""One run's items to label on one metric, in a random order, shared out among the raters."""

import json
import threading
from collections import defaultdict
from collections.abc import Collection, Sequence
from time import monotonic
from typing import Any

from ragtide.errors import BadInput, nearest
from ragtide.history.items import run_items
from ragtide.history.labels import CURRENT, add_labels, given_labels
from ragtide.history.store import Store, in_memory, rows
from ragtide.language.words import fold
from ragtide.metrics.cases import conversations
from ragtide.records import Case, Row
from ragtide.report.audit import RANDOM_ORDER
from ragtide.review.form import ReviewForm

AUDIT_SIZE = 100
_SHARED, _HELD = 5, 600
"""Every fifth item goes to two raters, to measure their agreement. A rater holds one for ten minutes."""
_ENTRIES = f"""
select subject, item_id, conversation_id, status, value, passed, label, reason
from scores join items using (item_id) where metric = $1 and subject is not null order by {RANDOM_ORDER}
"""
_TURNS = "select item_id from items where conversation_id in (select unnest($1))"


class Queue:
    def __init__(self, store: Store, run_id: str, metric: str) -> None:
        self._store, self.run_id, self.metric = store, run_id, metric
        with store.connect(["scores", "items"], runs=[run_id]) as connection:
            (self._run,) = rows(connection, "select suite, settings from runs")
            self.entries = {row["subject"]: row for row in rows(connection, _ENTRIES, metric)}
            known = rows(connection, "select distinct metric from scores where subject is not null")
        if not self.entries:
            names = [row["metric"] for row in known]
            advice = nearest(metric, names) if names else "Add a judged metric or a human_label dimension."
            raise BadInput(f'Run {run_id} has no scores of "{metric}" for people to label. {advice}')
        self._settings = json.loads(self._run["settings"])
        self.form = ReviewForm(metric, self._settings)
        self.human = next(iter(self.entries.values()))["status"] == "pending"
        self._held: dict[str, tuple[str, float]] = {}
        self._ahead: dict[str, Case] = {}
        self._lock = threading.Lock()

    def sample(self, size: int | None) -> list[str]:
        """Return the label keys to review: by default all of a `human_label`, and a hundred for an audit."""
        return list(self.entries)[: size or (None if self.human else AUDIT_SIZE)]

    def labels(self) -> list[Row]:
        """Return the labels, oldest first, including those given to the same answers in another run."""
        with in_memory() as connection:
            connection.register("given", given_labels(self._store.tables))
            found = rows(
                connection,
                f"select subject, rater, label, comment from ({CURRENT}) where metric = $1",
                self.metric,
            )
        return [label for label in found if label["subject"] in self.entries]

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
        self, rater: str, size: int | None, skipped: Collection[str] = (), wanted: str | None = None
    ) -> dict[str, Any]:
        """Return the progress and the rater's next item: an unlabelled one, else one for a second opinion."""
        sample, raters = self.sample(size), defaultdict(set)
        for label in self.labels():
            raters[label["subject"]].add(label["rater"])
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
        return {
            "total": len(sample),
            "labelled": sum(bool(raters[subject]) for subject in sample),
            "own": sum(rater in names for names in raters.values()),
            "item": self.form.screen(self.case(chosen)) | {"subject": chosen} if chosen else None,
        }

    def label(self, rater: str, subject: str, said: Sequence[str], comment: str) -> Row:
        """Save a label, and only then tell what the judge said."""
        if subject not in self.entries:
            raise BadInput("That item is not in this run. Load the page again.")
        valued = self.form.valued(self.case(subject), said)
        add_labels(self._store.tables, [self.row(rater, subject, comment) | valued])
        judge = {key: self.entries[subject][key] for key in ("value", "passed", "label", "reason")}
        return {"person": valued, "judge": None if self.human else judge}

    def undo(self, rater: str) -> Row | None:
        """Take back the rater's latest label, and return it."""
        if not (own := [label for label in self.labels() if label["rater"] == rater]):
            return None
        add_labels(self._store.tables, [self.row(rater, own[-1]["subject"], "")])
        return own[-1]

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


def raters_of(store: Store) -> list[str]:
    return sorted(set(given_labels(store.tables)["rater"].to_pylist()))


def rater_name(typed: str, known: Collection[str]) -> str:
    """Return the known spelling of a name, or one person would count as two raters that agree."""
    name = " ".join(typed.split())
    if not 0 < len(name) <= 100:
        raise BadInput("A rater needs a name of 1 to 100 characters.")
    return next((other for other in known if fold(other) == fold(name)), name)
