"""The queue as a spreadsheet, and the labels in one that comes back."""

import re
from collections import defaultdict

from ragtide.datasets.export import as_csv, as_excel
from ragtide.datasets.files import read_records
from ragtide.datasets.headers import plain
from ragtide.datasets.jsonl import Problems
from ragtide.errors import BadInput
from ragtide.files import PathLike, write_bytes
from ragtide.history.labels import add_labels
from ragtide.history.store import Store, rows
from ragtide.records import Row
from ragtide.review.queue import Queue, rater_name, raters_of

_WRITERS = {".csv": as_csv, ".xlsx": as_excel}
_SUBJECTS = "select subject, metric from scores where subject is not null"


def write_sheet(queue: Queue, size: int | None, rater: str | None, path: PathLike) -> int:
    """Write the queue as a sheet, without the judge's scores, and return the number of rows."""
    if not (write := _WRITERS.get(path.suffix.lower())):
        raise BadInput(f"{path}: end the name in .xlsx or .csv.")
    if path.exists():
        raise BadInput(f"{path} already exists, and may hold someone's labels. Name another file.")
    sheet = []
    for subject, case in queue.cases(queue.sample(size)).items():
        screen = queue.form.screen(case)
        choices = [f"{label}: {means}" if means else label for label, means in screen["labels"]]
        each = [f"Give {screen['parts']} labels, one for each passage, with commas."] * (screen["parts"] > 1)
        sheet.append(
            {
                "key": subject,
                "item_id": queue.entries[subject]["item_id"],
                "earlier_turns": "\n".join(
                    f"Q: {turn['question']}\nA: {turn['answer'] or ''}" for turn in screen["history"]
                ),
                "question": screen["question"],
                "answerable": "" if screen["answerable"] else "no",
                "reference": "\n".join(screen["references"]),
                "reference_passages": _numbered(screen["reference_contexts"]),
                "passages": _numbered(screen["passages"]),
                "answer": screen["answer"],
                "task": "\n".join([f"{queue.metric}: {screen['ask']}", *each]),
                "choices": "\n".join(choices),
            }
        )
    filled = [name for name in sheet[0] if any(row[name] for row in sheet)]
    blanks = {"label": None, "comment": None, "rater": rater}
    write_bytes(path, write([{name: row[name] for name in filled} | blanks for row in sheet]))
    return len(sheet)


def read_sheet(store: Store, run_id: str, rater: str | None, path: PathLike) -> dict[str, int]:
    """Save a sheet's labels, all or none. Rows without a label are passed over."""
    problems = Problems(path)
    given = _given(path, problems)
    with store.connect(["scores"], runs=[run_id]) as connection:
        metrics = {row["subject"]: row["metric"] for row in rows(connection, _SUBJECTS)}
    by_metric = defaultdict(list)
    for line, cells in given:
        if cells["key"] in metrics:
            by_metric[metrics[cells["key"]]].append((line, cells))
        else:
            problems.add(line, f"run {run_id} has no such answer. Name the run that the sheet came from.")
    labels: dict[tuple[str, str], Row] = {}
    before: dict[tuple[str, str], Row] = {}
    known = raters_of(store)
    for metric, own in by_metric.items():
        queue = Queue(store, run_id, metric)
        before |= {(label["subject"], label["rater"]): label for label in queue.latest()}
        cases = queue.cases({cells["key"] for _, cells in own})
        for line, cells in own:
            subject, case = cells["key"], cases[cells["key"]]
            said = re.split(r"\s*[,;，；、\n]\s*", cells["label"]) if queue.form.task(case).parts else None
            try:
                if not (typed := cells.get("rater") or rater):
                    raise BadInput("there is no rater. Fill in the column, or pass --rater NAME.")
                if (name := rater_name(typed, known)) not in known:
                    known.append(name)
                if rater and rater_name(rater, known) != name:
                    raise BadInput(f"the rater is {name}, but --rater says {rater}. Change one of them.")
                label = queue.row(name, subject, cells.get("comment", ""))
                label |= queue.form.valued(case, list(filter(None, said or [cells["label"]])))
                if labels.setdefault((subject, name), label)["label"] != label["label"]:
                    raise BadInput(f"{name} gave this item another label above. Keep one of the rows.")
            except BadInput as error:
                problems.add(line, error)
    problems.raise_any()
    new = [
        label
        for key, label in labels.items()
        if any(before.get(key, {}).get(part) != label[part] for part in ("label", "comment"))
    ]
    add_labels(store.tables, new)
    return {"saved": len(new), "unchanged": len(labels) - len(new)}


def _given(path: PathLike, problems: Problems) -> list[tuple[int, dict[str, str]]]:
    records = list(read_records(path, {"question": "key", "id": "label"}))
    shapes = (shape for table, _, _ in records for shape in table.column_sets)
    if not any({"key", "label"} <= set(map(plain, shape)) for shape in shapes):
        raise BadInput(
            f'{path}: expected the columns "key" and "label". Start from `ragtide review --export`.'
        )
    found = []
    for table, line, record in records:
        problems.unit = table.problems.unit
        cells = {plain(name): str(cell).strip() for name, cell in record.items() if cell is not None}
        if cells.get("label"):
            found.append((line, cells | {"key": cells.get("key", "").lower()}))
    if not found:
        raise BadInput(f'{path}: no row has a label. Fill in the column "label".')
    return found


def _numbered(texts: list[str]) -> str:
    return "\n\n".join(f"[{number}] {text}" for number, text in enumerate(texts, start=1))
