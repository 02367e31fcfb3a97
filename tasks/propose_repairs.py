"""Proposing the repairs that a suite's questions need. The dataset is only read."""

from collections import defaultdict
from contextlib import ExitStack

from ragtide.datasets.editing import Editor
from ragtide.datasets.row_files import Unwritable
from ragtide.errors import BadInput, OutOfBudget, Stopped, some
from ragtide.progress import notice
from ragtide.questions.adding import additions
from ragtide.questions.corpus import Corpus
from ragtide.questions.repairs import Proposal, Repair, as_changes
from ragtide.questions.rewriting import Stale, rewrite
from ragtide.questions.writer import Writer, open_writer
from ragtide.run.prefect_tasks import plain_task
from ragtide.run.question_set import QuestionSet, checked_questions
from ragtide.run.repairing import check_writable, find_new_documents, propose_free_repairs
from ragtide.suite.suite import Suite


@plain_task
def propose_repairs(
    suite: Suite, drop_gone: bool = False, model: str | None = None, add: int | None = None, dry: bool = False
) -> Proposal:
    """Return the repairs. The model's replies are kept, so proposing them again costs nothing.

    `add` is the number of questions for new documents. With `dry`, calls are only counted.
    """
    with checked_questions(suite) as questions:
        proposal = propose_free_repairs(questions, drop_gone)
        count, stale = find_new_documents(suite, questions, proposal, add), _stale(questions, proposal)
        check_writable(questions, proposal, adds=count > 0)
        if count:
            names = some(proposal.new_documents)
            proposal.notes.append(f"New documents: {names}. Questions wanted for them: {count:,}.")
        if proposal.unwritable or not (stale or count):
            return proposal
        try:
            with ExitStack() as stack:
                if writer := _opened(stack, suite, model, dry, proposal):
                    _ask(writer, questions, proposal, stale, count)
        except OutOfBudget:
            raise
        except Stopped as error:
            proposal.stopped = str(error)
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
        proposal.notes.append(f"No question is rewritten or added. {error}")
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
            proposal.notes.append(f"That is {missing:,} more than the model's drafts gave, once checked.")
    if _fault(editor, repairs):
        faults = {repair.item: why for repair in repairs if (why := _fault(editor, [repair]))}
        repairs = [repair for repair in repairs if repair.item not in faults]
        proposal.notes += [f"{item} is not written. {why}" for item, why in faults.items()]
        for item in faults.keys() & listed.keys():
            listed[item]["why"] = "the file cannot hold the new words"
    proposal.repairs += repairs
    repaired = {repair.item for repair in repairs}
    proposal.left = [one for one in proposal.left if one["id"] not in repaired]
    proposal.notes += [f"A call failed: {failure}" for failure in sorted(set(writer.failures))[:3]]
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
