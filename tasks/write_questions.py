"""The stages of `questions write`: reading the documents, writing the rows, and saving them."""

import json
from collections import Counter
from collections.abc import Sequence

from ragtide.datasets.documents.folder import Folder
from ragtide.datasets.replacing import replace_files, write_whole
from ragtide.errors import Stopped, some
from ragtide.files import io_errors, read_bytes
from ragtide.progress import notice
from ragtide.questions import coverage
from ragtide.questions.screening import REASONS
from ragtide.questions.writer import Writer
from ragtide.questions.writing import Written, write_rows
from ragtide.records import Row
from ragtide.run.prefect_tasks import plain_task
from ragtide.run.writing_request import WritingRequest
from ragtide.suite.reading import Read


@plain_task
def read_documents(request: WritingRequest) -> Folder:
    folder = request.folder()
    if skipped := folder.read().skipped:
        notice(f"Skipped in whole or in part: {some([f'{name} ({why})' for name, why in skipped.items()])}")
    return folder


@plain_task
def write(request: WritingRequest, writer: Writer, folder: Folder, like: Sequence[str]) -> Written:
    return write_rows(writer, folder, request.count, mix=request.mix, like=like, seed=request.seed)


@plain_task
def save(request: WritingRequest, writer: Writer, folder: Folder, written: Written) -> str | None:
    """Write the file, and return where the one that it replaces is kept."""
    if not written.rows:
        reasons = [f"{REASONS[reason]} ({count})" for reason, count in written.dropped.most_common()]
        why = "; ".join(reasons) or "the documents have no passage for these kinds of question"
        failure = f" The last failure: {writer.failures[-1]}" if writer.failures else ""
        raise Stopped(
            f"No question was kept, so no file was written: {why}.{failure} Try another model or mix."
        )
    # The file may have been made while the model was writing.
    request.check_output()
    content = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in written.rows).encode()
    output, copy = request.output, None
    with io_errors(output):
        if output.exists():
            copy = str(replace_files({output: (read_bytes(output), content)})[0])
        else:
            write_whole(output, content)
    # A later refresh must not take the documents that were not drawn for new ones.
    coverage.record(request.output, Read(), folder.source_hashes())
    return copy


def summarise(request: WritingRequest, writer: Writer, folder: Folder, written: Written) -> Row:
    """Return what `--json` prints."""
    summary = {
        "dry_run": request.dry,
        "output": str(request.output),
        "model": writer.model,
        "requested": request.count,
        "documents": len(folder.source_hashes()),
        "drafts": written.drafts,
        "exhausted": written.is_exhausted,
        "budget": request.suite.budget,
        **writer.usage(),
    }
    if request.dry:
        return summary | {"spent": writer.session.budget.spent}
    return summary | {
        "written": len(written.rows),
        "shortfall": request.count - len(written.rows),
        "categories": dict(Counter(row["category"] for row in written.rows).most_common()),
        "documents_covered": len({source for row in written.rows for source in row.get("gold_ids", ())}),
        "dropped": dict(written.dropped.most_common()),
        "spare": written.spare,
        "failures": dict(Counter(sorted(writer.failures)).most_common(3)),
    }
