"""Gold ids in a file of their own, in BEIR's or TREC's form."""

import re
from collections.abc import Iterator

from ragtide.datasets.files import read_records
from ragtide.datasets.headers import plain
from ragtide.errors import BadInput
from ragtide.files import PathLike
from ragtide.language.encoding import TextFile

QUERY, DOCUMENT = ("queryid", "qid"), ("corpusid", "docid", "documentid", "pid")
_GRADE = ("score", "relevance", "rel", "grade")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")


def read_qrels(path: PathLike) -> dict[str, dict[str, str]]:
    """Return each question's gold ids with their grades, by the question's id."""
    found: dict[str, dict[str, str]] = {}
    for line, (query, document, grade) in _judgments(path):
        if not (query and document and _NUMBER.fullmatch(grade)):
            raise BadInput(f"{path}, line {line}: expected a question's id, a source's id and a grade.")
        found.setdefault(query, {})[document] = grade
    if not found:
        raise BadInput(f"{path}: it is empty. Add lines of a question's id, a source's id and a grade.")
    return found


def _judgments(path: PathLike) -> Iterator[tuple[int, list[str]]]:
    if not re.search(r"\.(?:parquet|pq|xls[xm]?|json|jsonl|ndjson)\b", path.name.lower()):
        lines = [(number, line) for number, line in enumerate(TextFile(path).lines(), 1) if line.strip()]
        # TREC's form has no header, and an unused second column.
        if not lines or _NUMBER.fullmatch(re.split(r"[\s,]", lines[0][1].strip())[-1]):
            for number, line in lines:
                parts = (
                    line.strip().split("\t")
                    if "\t" in line
                    else line.split()
                    if " " in line
                    else line.split(",")
                )
                yield number, [parts[0], *parts[-2:]] if len(parts) in (3, 4) else ["", "", ""]
            return
    for _, number, record in read_records(path, {}):
        cells = {plain(name): str(cell).strip() for name, cell in record.items()}
        found = [
            next((cells[name] for name in names if name in cells), None)
            for names in (QUERY, DOCUMENT, _GRADE)
        ]
        yield number, [found[0] or "", found[1] or "", "1" if found[2] is None else found[2]]
