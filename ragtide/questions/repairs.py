"""Repairs to a question set as plain values, and those of them that need no model."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ragtide.datasets.editing import Changes
from ragtide.questions.states import Checked
from ragtide.records import Row, digest

Kind = Literal["move", "rewrite", "drop", "add"]


@dataclass(frozen=True)
class Repair:
    """One change that can be accepted or rejected alone. `Repair(**asdict(repair))` survives JSON."""

    id: str
    """The same change to the same item always has the same id."""
    kind: Kind
    item: str
    question: str
    old: Row
    """This holds the fields that change. For a drop, `items` has the ids of all the turns that go."""
    new: Row
    """For an addition, `rows` has a row for each turn."""
    moves: list[list[Any]] = field(default_factory=list)

    @classmethod
    def of(
        cls, kind: Kind, item: str, question: str, old: Row, new: Row, moves: Iterable[Sequence[Any]] = ()
    ) -> "Repair":
        return cls(digest(kind, item, old, new)[:12], kind, item, question, old, new, list(map(list, moves)))


@dataclass
class Proposal:
    dataset_hash: str
    """The repairs apply only to the dataset with this hash."""
    repairs: list[Repair] = field(default_factory=list)
    left: list[Row] = field(default_factory=list)
    """These need a repair and get none. Each has its `id`, `question`, `state`, `edits` and `why`."""
    documents: dict[str, str] = field(default_factory=dict)
    """These sources are recorded with their hashes once repairs are made, so that they are not new."""
    new_documents: list[str] = field(default_factory=list)
    unwritable: str | None = None
    """This says why the repairs have to be made by hand, if they do."""
    notes: list[str] = field(default_factory=list)
    usage: Row | None = None
    """This gives the model's calls and cost, or a dry run's estimate of them."""
    stopped: str | None = None
    """This says why the model could not go on."""
    documents_version: str = ""
    """The repairs apply only while the documents have this version."""


def moved(item: Row, checked: Checked) -> Repair:
    new = {"gold_ids": list(checked.graded(item["gold_ids"], item["gold_grades"]))}
    return Repair.of("move", checked.id, item["question"], {"gold_ids": item["gold_ids"]}, new, checked.moves)


def drops(items: Sequence[Row], checked: Sequence[Checked], spared: Collection[str]) -> Iterator[Repair]:
    """Yield a drop for each gone question that is not `spared`. Later turns lean on it, and go with it."""
    going: dict[str, list[Row]] = {}
    for item, one in zip(items, checked, strict=True):
        if (one.state == "gone" and one.id not in spared) or item["conversation_id"] in going:
            going.setdefault(item["conversation_id"], []).append(item)
    for turns in going.values():
        first = turns[0]
        old = {name: first[name] for name in ("reference", "evidence", "gold_ids")}
        old["items"] = [turn["item_id"] for turn in turns]
        yield Repair.of("drop", first["item_id"], first["question"], old, {})


def left(item: Row, checked: Checked, why: str) -> Row:
    edits = [edit._asdict() for edit in checked.edits]
    return {
        "id": checked.id,
        "question": item["question"],
        "state": checked.state,
        "edits": edits,
        "why": why,
    }


def as_changes(repairs: Iterable[Repair]) -> Changes:
    changes = Changes()
    for repair in repairs:
        if repair.kind == "drop":
            changes.dropped.update(repair.old["items"])
        elif repair.kind == "add":
            changes.added += repair.new["rows"]
        else:
            changes.updated.setdefault(repair.item, {}).update(repair.new)
        if repair.moves:
            changes.moves[repair.item] = repair.moves
    for item in changes.dropped:
        changes.updated.pop(item, None)
    return changes
