"""Proposing the repairs that a suite's questions need. The dataset is only read."""

from collections import defaultdict
from contextlib import ExitStack
from typing import Literal

from ragtide.datasets.editing import Editor
from ragtide.datasets.row_files import Unwritable
from ragtide.errors import BadInput, OutOfBudget, Stopped, some
from ragtide.language.translation import stored
from ragtide.progress import notice
from ragtide.questions.adding import additions
from ragtide.questions.corpus import Corpus
from ragtide.questions.repairs import Proposal, Repair, as_changes
from ragtide.questions.rewriting import Stale, rewrite
from ragtide.questions.writer import Writer, open_writer
from ragtide.run.prefect_tasks import plain_task
from ragtide.run.question_set import QuestionSet, checked_questions
from ragtide.run.repairing import check_writable, find_new_documents, offer_drops, propose_free_repairs
from ragtide.suite.suite import Suite


@plain_task
def propose_repairs(
    suite: Suite,
    drop_gone: bool | Literal["offer"] = False,
    model: str | None = None,
    add: int | None = None,
    dry: bool = False,
) -> Proposal:
    """Return the repairs. The model's replies are kept, so proposing them again costs nothing.

    `add` is the number of questions for new documents. With `dry`, calls are only counted. With
    `drop_gone="offer"`, the rows that a drop would remove get their other repairs too.
    """
    with checked_questions(suite) as questions:
        proposal = propose_free_repairs(questions, drop_gone != "offer" and bool(drop_gone))
        count, stale = find_new_documents(suite, questions, proposal, add), _stale(questions, proposal)
        check_writable(questions, proposal, adds=count > 0)
        if count:
            names = some(proposal.new_documents)
            proposal.notes.append(
                stored(
                    "New documents: {names}. Questions wanted for them: {count:,}.", names=names, count=count
                )
            )
        if (stale or count) and not proposal.unwritable:
            try:
                with ExitStack() as stack:
                    if writer := _opened(stack, suite, model, dry, proposal):
                        _ask(writer, questions, proposal, stale, count)
            except OutOfBudget:
                raise
            except Stopped as error:
                proposal.stopped = str(error)
        if drop_gone == "offer":
            offer_drops(questions, proposal)
        return proposal


def _stale(questions: QuestionSet, proposal: Proposal) -> list[Stale]:
    wanted = {one["id"] for one in proposal.left if one["state"] == "changed"}
    earlier: dict[str, list[str]] = defaultdict(list)
    found = []
    for item, checked in zip(questions.items, questions.checked, strict=True):
        if checked.id in wanted:
            found.append(Stale(item, checked, list(earlier[item["conversation_id"]])))
        earlier[item["conversation_id"]].append(item["question"])
    return found


def _opened(
    stack: ExitStack, suite: Suite, model: str | None, dry: bool, proposal: Proposal
) -> Writer | None:
    """Return the writer, or note why there is none. A model that was named has to work."""
    try:
        return stack.enter_context(open_writer(suite, model, dry, "refresh"))
    except BadInput as error:
        if model:
            raise
        proposal.notes.append(stored("No question is rewritten or added. {why}", why=error))
        return None


def _ask(writer: Writer, questions: QuestionSet, proposal: Proposal, stale: list[Stale], count: int) -> None:
    editor, folder = questions.editor(), questions.folder
    if lacking := editor.lacking(["reference", "evidence", "gold_ids", "written_by"]):
        notice(f"The file has no column for {', '.join(lacking)}. Add empty ones to have them filled in.")
    listed = {one["id"]: one for one in proposal.left}
    repairs = []
    for one, found in zip(stale, rewrite(writer, Corpus(folder.read().documents), stale), strict=True):
        if isinstance(found, str):
            listed[one.checked.id]["why"] = found
        else:
            repairs.append(found)
    if count:
        lacking = editor.lacking(["conversation_id", "answerable"])
        added = additions(writer, folder, questions.items, proposal.new_documents, count, lacking)
        repairs += added
        if writer.failures:
            _keep_new(proposal, added)
        missing = count - sum(len(repair.new["rows"]) for repair in added)
        if missing and not writer.session.only_counts:
            proposal.notes.append(
                stored(
                    "That is {missing:,} more than the model's drafts gave, once checked.", missing=missing
                )
            )
    if _fault(editor, repairs):
        faults = {repair.item: why for repair in repairs if (why := _fault(editor, [repair]))}
        repairs = [repair for repair in repairs if repair.item not in faults]
        proposal.notes += [
            stored("{item} is not written. {why}", item=item, why=why) for item, why in faults.items()
        ]
        for item in faults.keys() & listed.keys():
            listed[item]["why"] = stored("the file cannot hold the new words")
    proposal.repairs += repairs
    repaired = {repair.item for repair in repairs}
    proposal.left = [one for one in proposal.left if one["id"] not in repaired]
    proposal.notes += [
        stored("A call failed: {failure}", failure=failure) for failure in sorted(set(writer.failures))[:3]
    ]
    proposal.usage = writer.usage() | {"model": writer.model}


def _keep_new(proposal: Proposal, added: list[Repair]) -> None:
    """Leave the new documents that got no question out of the record, so that they are tried again."""
    asked = {gold for repair in added for row in repair.new["rows"] for gold in row.get("gold_ids", ())}
    waiting = set(proposal.new_documents) - asked
    proposal.documents = {source: own for source, own in proposal.documents.items() if source not in waiting}


def _fault(editor: Editor, repairs: list[Repair]) -> str | None:
    try:
        editor.edited(as_changes(repairs))
    except Unwritable as error:
        return str(error)
    return None
