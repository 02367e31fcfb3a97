"""Writing repairs into a suite's dataset. No model is called."""

from collections.abc import Collection

from ragtide.datasets.files import hash_of
from ragtide.datasets.replacing import changed_meanwhile, replace_files
from ragtide.errors import BadInput, some
from ragtide.language.translation import stored
from ragtide.questions.coverage import record, record_for_undo, recorded
from ragtide.questions.repairs import Proposal, as_changes
from ragtide.run.prefect_tasks import plain_task
from ragtide.run.question_set import checked_questions
from ragtide.suite.suite import Suite


@plain_task
def apply_repairs(suite: Suite, proposal: Proposal, accepted: Collection[str] | None = None) -> list[str]:
    """Make the repairs with the `accepted` ids, or all, and return where the old files are kept.

    Once any addition is accepted, the proposal's new documents are new no longer.
    """
    if unknown := set(accepted or ()) - {repair.id for repair in proposal.repairs}:
        raise BadInput(f"{suite.dataset}: no repair has the id {some(sorted(unknown))}. Propose them again.")
    repairs = [repair for repair in proposal.repairs if accepted is None or repair.id in accepted]
    if not repairs:
        return []
    with checked_questions(suite) as questions:
        if questions.hash != proposal.dataset_hash:
            raise changed_meanwhile(suite.dataset)
        if proposal.documents_version not in ("", questions.folder.version()):
            raise BadInput(
                stored(
                    "{path}: the documents changed meanwhile, so nothing was written. Try again.",
                    path=suite.documents_path,
                )
            )
        contents = questions.editor().edited(as_changes(repairs))
    if hash_of(suite.dataset, suite.read) != proposal.dataset_hash:
        raise changed_meanwhile(suite.dataset)
    known = recorded(suite.dataset, suite.read)
    copies = replace_files(contents)
    waiting = set() if any(repair.kind == "add" for repair in repairs) else set(proposal.new_documents)
    followed = {source: own for source, own in proposal.documents.items() if source not in waiting}
    if followed:
        record_for_undo(suite.dataset, suite.read, proposal.dataset_hash, known)
        record(suite.dataset, suite.read, known | followed)
    return list(map(str, copies))
