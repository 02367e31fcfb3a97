"""The second look: the model answers each draft from its evidence, without seeing the reference."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ragtide.language.quotes import as_quote, normal, stands_in
from ragtide.language.words import fold
from ragtide.metrics.judged.prompts import block
from ragtide.questions.drafts import TURNS, Draft, Question
from ragtide.questions.drawing import Passage
from ragtide.questions.prompting import FLAG, TEXT, json_request, record
from ragtide.questions.writer import Writer
from ragtide.records import Request, Row

Search = Callable[[str], list[Passage]]
_FIELDS = {"stands_alone": FLAG, "answerable": FLAG, "answer": TEXT}
_SCHEMAS = {
    "follow_up": record(dict.fromkeys(TURNS, record(_FIELDS))),
    "two_documents": record(_FIELDS | {"needs_both": FLAG}),
}
_SEARCHED = 6
"""An unanswerable question is tried against this many passages besides its own."""
_PAIRS_A_CALL = 10


class _Pair(NamedTuple):
    draft: int
    question: Question
    answer: str


def review(writer: Writer, drafts: Sequence[Draft], search: Search, is_new: bool = True) -> list[str | None]:
    """Return the reason to drop each draft, or None for one that passes.

    Only a question that `is_new` has to stand alone. The wording of a user's own is not judged.
    """
    replies = writer.ask_all("review", [_review_request(draft, search) for draft in drafts])
    faults: list[str | None] = []
    pairs: list[_Pair] = []
    for number, (draft, reply) in enumerate(zip(drafts, replies, strict=True)):
        if reply is None:
            faults.append("call_failed")
            if writer.session.only_counts:
                pairs += (_Pair(number, one, one.reference) for one in draft.questions)
            continue
        turns = [reply[name] for name in TURNS] if draft.draw.kind == "follow_up" else [reply]
        faults.append(_fault(draft, turns, is_new))
        if not faults[-1] and draft.draw.kind != "unanswerable":
            answered = zip(draft.questions, (turn["answer"] for turn in turns), strict=True)
            pairs += (_Pair(number, one, said) for one, said in answered if not _is_same(one.reference, said))
    groups = [pairs[at : at + _PAIRS_A_CALL] for at in range(0, len(pairs), _PAIRS_A_CALL)]
    verdicts = writer.ask_all("compare", list(map(_compare_request, groups)))
    for group, verdict in zip(groups, verdicts, strict=True):
        for number, pair in enumerate(group, start=1):
            if not (verdict and verdict[f"pair_{number}"]):
                faults[pair.draft] = "unsupported" if verdict else "call_failed"
    return faults


def _fault(draft: Draft, turns: Sequence[Row], is_new: bool) -> str | None:
    first = turns[0]
    if is_new and not first["stands_alone"]:
        return "leans_on_passage"
    if draft.draw.kind == "unanswerable":
        return "answerable" if first["answerable"] else None
    if not all(turn["answerable"] and turn["answer"] for turn in turns):
        return "unsupported"
    return None if first.get("needs_both", True) else "one_document"


def _is_same(reference: str, answer: str) -> bool:
    return as_quote(fold(reference)) == as_quote(fold(answer))


def _review_request(draft: Draft, search: Search) -> Request:
    kind, passages, parts = draft.draw.kind, draft.draw.passages, []
    for name, question in zip(("question", "follow_up"), draft.questions, strict=False):
        parts.append(block(name, question.text))
        if kind == "unanswerable":
            texts = dict.fromkeys(one.text for one in (*passages, *search(question.text)[:_SEARCHED]))
            parts += (block("quote", text) for text in texts)
            continue
        for passage in passages:
            text = normal(passage.text)
            parts.append(block("heading", passage.heading))
            parts += (block("quote", one) for one in question.evidence if stands_in(as_quote(one), text))
    return json_request("review", parts, _SCHEMAS.get(kind, record(_FIELDS)))


def _compare_request(pairs: Sequence[_Pair]) -> Request:
    parts: list[str] = []
    for number, (_, question, answer) in enumerate(pairs, start=1):
        texts = {"question": question.text, "reference": question.reference, "answer": answer}
        parts += (block(f"{name}_{number}", text) for name, text in texts.items())
    return json_request("compare", parts, record({f"pair_{n}": FLAG for n in range(1, len(pairs) + 1)}))
