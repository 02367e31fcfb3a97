"""Which column is which field. Where a guess could change a score, the user is asked."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from ragtide.datasets.advice import choose, quoted, roots
from ragtide.datasets.headers import EITHER, meaning, parts, plain, weak_rank
from ragtide.errors import BadInput
from ragtide.files import PathLike

LoneAnswer = Callable[[Collection[str]], str | None]
"""Takes a file's fields, and says why its lone answer column may be the reference.

It returns None if the column is the system's answer.
"""

_DEEPEVAL = {"input", "actualoutput", "expectedoutput", "retrievalcontext"}
_SHOWN = 20
ALSO_TAGS = ("evidence", "time", "latency", "input_tokens", "output_tokens")


@dataclass(frozen=True)
class Reading:
    fields: list[tuple[str, str]]
    """Pairs each column that is read with its field."""
    tags: list[str]
    pipe_separated: set[str]
    """These are deepeval's columns, whose lists are joined by a vertical bar."""
    paths: dict[str, list[str]]
    """This maps each JMESPath in `fields` to the columns that it reads."""

    @property
    def renamed(self) -> bool:
        return any(plain(column) != plain(field) for column, field in self.fields)

    def __str__(self) -> str:
        read = (field if column == field else f"{quoted(column)} as {field}" for column, field in self.fields)
        tags = [name for name in self.tags if name not in dict(self.fields)]
        return ", ".join(read) + (f"; kept as tags: {listed(tags)}" if tags else "")


def read_columns(
    path: PathLike,
    column_sets: Collection[Sequence[str]],
    columns: Mapping[str, str],
    lone_answer: LoneAnswer,
) -> Reading:
    """Decide which column holds which field.

    `column_sets` are the sets of columns that rows have, and `columns` is the suite's [columns].
    """
    names = list(dict.fromkeys(name for shape in column_sets for name in shape))
    found = {field: named(names, column) or [column] for field, column in columns.items()}
    paths = {first: roots(first) for first, *_ in found.values() if first not in names}
    taken = {name for group in (*found.values(), *paths.values()) for name in group}
    plains = set(map(plain, names))
    deepeval = "retrievalcontext" in plains or len(plains & _DEEPEVAL) > 1 or plains == {"input", "context"}
    for name in names:
        # deepeval's `context` is the ideal passages. Scoring it as retrieved would flatter the system.
        field = "reference_contexts" if deepeval and plain(name) == "context" else meaning(name)
        if field and field not in columns and name not in taken:
            found.setdefault(field, []).append(name)
    if "question" not in found:
        raise BadInput(f'{path}: there is no "question" column, only {listed(names)}.')
    weak = [name for name in names if name not in taken and not meaning(name) and meaning(name, weak=True)]
    strong = {*found, *(["answer"] if EITHER in found else [])}
    for name in sorted(weak, key=weak_rank):
        field = meaning(name, weak=True) or ""
        if field not in strong and not _together([*found.get(field, []), name], column_sets):
            found.setdefault(field, []).append(name)
    if (either := found.pop(EITHER, [])) and "answer" not in columns:
        if "reference" not in found:
            _check_lone(path, either, found, column_sets, lone_answer)
        found["answer"] = either + found.get("answer", [])
    elif either and "reference" not in found and lone_answer(found):
        raise _ask(
            f"{path}: {quoted(either[0])} may be the reference. If it is not, rename it; if it is, say so",
            {"reference": either[0]},
        )
    pairs = [
        (name, field) for field, group in found.items() for name in _chosen(path, field, group, column_sets)
    ]
    read = {name for name, field in pairs if name not in weak and field not in ALSO_TAGS}
    read.update(*paths.values())
    return Reading(
        sorted(pairs, key=lambda pair: [*names, *paths].index(pair[0])),
        [name for name in names if name not in read],
        {name for name in read if deepeval and plain(name) in ("context", "retrievalcontext")},
        paths,
    )


def named(names: Collection[str], column: str) -> list[str]:
    """Return the columns that a name in the suite stands for."""
    return (
        [name for name in names if name == column]
        or [name for name in names if plain(name) == plain(column)]
        or [name for name in names if parts(name)[0] == plain(column)]
    )


def _check_lone(
    path: PathLike,
    either: list[str],
    found: Mapping[str, list[str]],
    column_sets: Collection[Sequence[str]],
    lone_answer: LoneAnswer,
) -> None:
    first, *others = sorted(either, key=lambda name: plain(name) not in ("answer", "答案"))
    others += found.get("answer", [])
    chat = any(plain(name) == "messages" for name in found["question"])
    if others and _together([first, *others], column_sets):
        raise _ask(
            f"{path}: {quoted(first)} and {quoted(others[0])} could both be your system's answer, "
            "and no column is plainly the reference. Say which is which",
            {"reference": first, "answer": others[0]},
            {"reference": others[0], "answer": first},
        )
    if not chat and (why := lone_answer(found)):
        raise _ask(
            f"{path}: {quoted(first)} can be the reference or your system's answer. {why} Say which it is",
            {"reference": first},
            {"answer": first},
        )


def _chosen(
    path: PathLike, field: str, group: list[str], column_sets: Collection[Sequence[str]]
) -> list[str]:
    # Files that were joined may name one field in two ways, though never in one row.
    if not _together(group, column_sets):
        return group
    if own := [name for name in group if plain(name) == plain(field)]:
        return own
    if field == "reference_contexts":
        return group[:1]
    raise _ask(
        f'{path}: {listed(group)} could each be "{field}". Say which one is',
        *({field: name} for name in group[:_SHOWN]),
    )


def _together(group: list[str], column_sets: Collection[Sequence[str]]) -> bool:
    members = set(group)
    return any(len(members.intersection(shape)) > 1 for shape in column_sets)


def _ask(what: str, *choices: Mapping[str, str]) -> BadInput:
    return choose(what, *({f"columns.{field}": name for field, name in one.items()} for one in choices))


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return ", ".join(" ".join(name[:60].split()) for name in names[:_SHOWN]) + more
