"""What a suite's questions need, as far as that can be told without a model."""

from ragtide.datasets.editing import Editor, IdsChange
from ragtide.datasets.row_files import Unwritable
from ragtide.history.store import Store
from ragtide.language.translation import stored
from ragtide.questions.coverage import coverage, known_to_runs, recorded
from ragtide.questions.repairs import Proposal, Repair, as_changes, drops, left, moved
from ragtide.run.question_set import QuestionSet
from ragtide.run.sources import match_sources
from ragtide.suite.suite import Suite


def propose_free_repairs(questions: QuestionSet, drop_gone: bool) -> Proposal:
    """Return the moves and the drops, which need no model. All other questions in need are `left`."""
    proposal = Proposal(questions.hash, documents_version=questions.folder.version())
    pairs = list(zip(questions.items, questions.checked, strict=True))
    unread = _unread(questions)
    dropping = list(drops(questions.items, questions.checked, unread)) if drop_gone else []
    dropping = _keeping_ids(questions.editor(), dropping)
    going = as_changes(dropping).dropped
    why = stored("dropping it would change another row's id") if drop_gone else "gone; --drop-gone removes it"
    for item, checked in pairs:
        if checked.id in going:
            continue
        if checked.moves:
            proposal.repairs.append(moved(item, checked))
        if checked.id in unread:
            proposal.left.append(left(item, checked, unread[checked.id]))
        elif checked.state in ("gone", "changed"):
            proposal.left.append(
                left(item, checked, why if checked.state == "gone" else stored("it needs a model"))
            )
    proposal.repairs += dropping
    return proposal


def offer_drops(questions: QuestionSet, proposal: Proposal) -> None:
    """Add the drops beside the other repairs, which a conversation still needs if its drop is rejected."""
    dropping = propose_free_repairs(questions, drop_gone=True)
    check_writable(questions, dropping, adds=False)
    proposal.unwritable = proposal.unwritable or dropping.unwritable
    proposal.repairs += [repair for repair in dropping.repairs if repair.kind == "drop"]
    lost = [one for one in dropping.left if one["state"] == "gone"]
    proposal.left = [one for one in proposal.left if one["state"] != "gone"] + lost


def _unread(questions: QuestionSet) -> dict[str, str]:
    """Return why, for each gone question whose evidence may stand in a file that could not be read."""
    skipped, found = questions.folder.read().skipped, {}
    for one in questions.checked:
        if one.state == "gone":
            named = {*one.gold_ids.values(), *(edit.source for edit in one.edits if edit.source)}
            if source := min(match_sources(skipped, named), default=None):
                found[one.id] = stored(
                    "{source} was skipped ({why}); mend or delete that file",
                    source=source,
                    why=skipped[source],
                )
    return found


def _keeping_ids(editor: Editor, dropping: list[Repair]) -> list[Repair]:
    """Return the drops after which every other row has the id that it had."""
    try:
        editor.edited(as_changes(dropping))
    except IdsChange as error:
        return _keeping_ids(editor, [one for one in dropping if error.ids.isdisjoint(one.old["items"])])
    except Unwritable:
        # `check_writable` reports this, along with all the repairs.
        pass
    return dropping


def find_new_documents(suite: Suite, questions: QuestionSet, proposal: Proposal, add: int | None) -> int:
    """Put the new documents into the proposal, and return how many questions they get."""
    items, hashes = questions.items, questions.folder.source_hashes()
    asked = {anchor.source for one in questions.checked for anchor in one.anchors}
    asked |= {edit.source for one in questions.checked for edit in one.edits if edit.source}
    golds = {gold for one in questions.checked for gold in (*one.gold_ids.values(), *one.further)}
    asked |= match_sources(hashes, golds).keys()
    known = [
        *known_to_runs(Store(suite.store), suite.name, items, hashes),
        *recorded(suite.dataset, suite.read).items(),
    ]
    found = coverage(known, hashes, asked, len(items))
    proposal.new_documents = found.new or (found.unasked if add else [])
    # A record of the documents would end the doubt about those that have no question.
    proposal.documents = {} if found.unasked and not add else hashes
    if add is not None:
        if add and not proposal.new_documents:
            proposal.notes.append("No document is new, so no question is added.")
        return add if proposal.new_documents else 0
    holds_output = any(
        (item["answer"] is not None and not suite.generator) or (item["contexts"] and not suite.retriever)
        for item in items
    )
    if found.unasked:
        why = stored(
            "{count:,} documents have no question, and no run shows that they are new.",
            count=len(found.unasked),
        )
    elif found.new and holds_output:
        why = stored(
            "The dataset holds the system's own output, which questions for new documents would lack."
        )
    elif found.new and not asked:
        why = stored(
            "No question names its document, so there is no telling how many the new documents need."
        )
    else:
        return found.wanted
    proposal.notes.append(f"{why} --add N writes questions for them.")
    return 0


def check_writable(questions: QuestionSet, proposal: Proposal, adds: bool) -> None:
    """Try the repairs in memory, with samples for what a model would write, before anything is paid for."""
    changes = as_changes(proposal.repairs)
    by_id = {item["item_id"]: item for item in questions.items}
    for one in proposal.left:
        if one["state"] == "changed":
            sample = {"reference": ["A reference"], "evidence": ["Its evidence"]}
            own = {
                name: value for name, value in sample.items() if name == "evidence" or by_id[one["id"]][name]
            }
            changes.updated.setdefault(one["id"], {}).update(own)
    if adds:
        sample = {name: ["A sample"] for name in ("reference", "evidence", "gold_ids")}
        changes.added.append({"id": "a sample", "question": "Can a row be added?", **sample})
    try:
        questions.editor().edited(changes)
    except Unwritable as error:
        proposal.unwritable = str(error)
