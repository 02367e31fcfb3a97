"""From documents to a file of checked questions."""

from ragtide.questions.writer import open_writer
from ragtide.records import Row
from ragtide.run.writing_request import WritingRequest
from ragtide.tasks.write_questions import read_documents, save, summarise, write


def write_questions(request: WritingRequest) -> Row:
    """Write the question set, and return its summary or a dry run's estimate."""
    request.check_output()
    like = request.examples()
    with open_writer(request.suite, request.model, request.dry) as writer:
        folder = read_documents(request)
        written = write(request, writer, folder, like)
        saved = {} if request.dry else {"copy": save(request, writer, folder, written)}
        return summarise(request, writer, folder, written) | saved
