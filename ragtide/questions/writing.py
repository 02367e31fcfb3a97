"""Writing checked questions from documents, in rounds: draw, draft, screen and review."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from ragtide.datasets.documents.folder import Folder
from ragtide.language.quotes import as_quote
from ragtide.questions.corpus import Corpus
from ragtide.questions.drafts import Draft, Question, draft_request, likely_draft, read_draft
from ragtide.questions.drawing import Draw, Drawer, Passage
from ragtide.questions.kinds import DEFAULT_MIX, quotas, rows_of
from ragtide.questions.reviewing import review
from ragtide.questions.screening import Asked, fault_of
from ragtide.questions.writer import Writer
from ragtide.records import Row, digest

_ROUNDS = 4
_MOST_SPARE = 2
"""A later round drafts at most this many times what is missing."""
_HOPELESS = 10
"""Writing ends after a round of this many drafts of which none was kept."""


@dataclass
class Written:
    rows: list[Row] = field(default_factory=list)
    """These are the dataset's new rows. They may be fewer than were asked for."""
    drafts: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    """This counts drafts by the keys of `screening.REASONS`."""
    spare: int = 0
    """So many sound drafts were left over when their kind was complete."""
    is_exhausted: bool = False
    """The documents had no more passages to draw."""


def write_rows(
    writer: Writer,
    folder: Folder,
    count: int,
    *,
    sources: Collection[str] | None = None,
    existing: Iterable[Question] = (),
    taken_ids: Collection[str] = (),
    mix: Mapping[str, float] | None = None,
    like: Sequence[str] = (),
    seed: int = 0,
) -> Written:
    """Write up to `count` checked rows from the folder's documents, or from those among `sources`.

    No row repeats an `existing` question, or has one of the `taken_ids` as its id or its conversation's.
    Gold documents, and answers to unanswerable questions, are looked for in the whole folder. In a dry run
    the writer counts the calls of the first round that is not paid for yet.
    """
    drawer, written, asked = Drawer(folder, sources, seed), Written(), Asked(existing)
    missing = quotas(count, mix or DEFAULT_MIX)
    kept: list[Draft] = []
    tried: dict[Passage, list[str]] = {}
    for number in range(_ROUNDS):
        # No one chose the default mix, so a kind that these documents do not lend themselves to gives way.
        if mix is None and number >= _ROUNDS // 2:
            missing = Counter(fact=missing.total())
        spare = min(_MOST_SPARE, written.drafts / max(1, len(kept))) if number else 1
        draws, written.is_exhausted = _draws(drawer, missing, max(1, spare))
        if mix is None and written.is_exhausted:
            more, written.is_exhausted = _draws(drawer, {"fact": _give_way(missing, draws)}, 1)
            draws += more
        written.drafts += len(draws)
        drafts = _drafts(writer, draws, tried, like, asked.copy(), written.dropped)
        before = len(kept)
        for draft, fault in zip(drafts, review(writer, drafts, drawer.search), strict=True):
            if fault:
                written.dropped[fault] += 1
            elif missing[draft.draw.kind] < len(draft.questions):
                written.spare += 1
            else:
                asked.add(draft)
                kept.append(draft)
                missing[draft.draw.kind] -= len(draft.questions)
        is_hopeless = len(draws) >= _HOPELESS and len(kept) == before
        if not missing.total() or is_hopeless or writer.session.planned:
            break
    written.rows = _rows(kept, Corpus(folder.read().documents), set(taken_ids), writer.model)
    return written


def _draws(drawer: Drawer, missing: Mapping[str, int], spare: float) -> tuple[list[Draw], bool]:
    """Return a round's draws, and whether the documents ran out. The kinds take turns, so all get a share."""
    wanted = {kind: math.ceil(rows // rows_of(kind) * spare) for kind, rows in missing.items()}
    order = sorted((number / size, kind) for kind, size in wanted.items() for number in range(size))
    draws, ended = [], set()
    for _, kind in order:
        if kind not in ended and (draw := drawer.draw(kind)):
            draws.append(draw)
        else:
            ended.add(kind)
    return draws, bool(ended)


def _give_way(missing: Counter[str], draws: Sequence[Draw]) -> int:
    """Move the missing rows for which nothing could be drawn to single facts, and return their number."""
    undrawn = missing - Counter(draw.kind for draw in draws for _ in range(rows_of(draw.kind)))
    missing.subtract(undrawn)
    missing["fact"] += undrawn.total()
    return undrawn.total()


def _drafts(
    writer: Writer,
    draws: Sequence[Draw],
    tried: dict[Passage, list[str]],
    like: Sequence[str],
    asked: Asked,
    dropped: Counter[str],
) -> list[Draft]:
    """Return the drafts that are worth a review. Count the others, and note all in `tried`."""
    requests = [draft_request(draw, tried.get(draw.passages[0], ()), like) for draw in draws]
    drafts = []
    for draw, reply in zip(draws, writer.ask_all("draft", requests), strict=True):
        if reply is None:
            if writer.session.only_counts:
                drafts.append(likely_draft(draw))
            else:
                dropped["call_failed"] += 1
            continue
        draft = read_draft(draw, reply)
        tried.setdefault(draw.passages[0], []).extend(one.text for one in draft.questions if one.text)
        if fault := fault_of(draft) or (None if asked.add(draft) else "duplicate"):
            dropped[fault] += 1
        else:
            drafts.append(draft)
    return drafts


def _rows(drafts: Sequence[Draft], corpus: Corpus, taken: set[str], model: str) -> list[Row]:
    quotes = [as_quote(quote) for draft in drafts for one in draft.questions for quote in one.evidence]
    holders, rows = corpus.holders(quotes), []
    for draft in drafts:
        kind, own = draft.draw.kind, [passage.source for passage in draft.draw.passages]
        conversation = _new_id("c", draft.questions[0].text, taken) if kind == "follow_up" else None
        for question in draft.questions:
            row: Row = {"id": _new_id("q", question.text, taken), "question": question.text}
            if kind == "unanswerable":
                row["answerable"] = False
            else:
                found = [set(holders[as_quote(quote)]) for quote in question.evidence]
                others = set.union(*found) if kind == "two_documents" else set.intersection(*found)
                row["reference"], row["gold_ids"] = question.reference, [*own, *sorted(others - set(own))]
                row["evidence"] = list(question.evidence)
            row |= {"conversation_id": conversation} if conversation else {}
            rows.append(row | {"category": kind, "written_by": model})
    return rows


def _new_id(prefix: str, text: str, taken: set[str]) -> str:
    code = digest(text)
    while (name := f"{prefix}-{code[:8]}") in taken:
        code = digest(code)
    taken.add(name)
    return name
