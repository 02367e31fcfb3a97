"""A new reference and new evidence for each question whose document now says something else."""

from collections.abc import Sequence
from typing import NamedTuple

from ragtide.language.quotes import as_quote, normal, stands_in
from ragtide.language.translation import stored
from ragtide.metrics.judged.prompts import block
from ragtide.questions.corpus import Corpus
from ragtide.questions.drafts import Draft, Question, read_draft
from ragtide.questions.drawing import Draw, Passage
from ragtide.questions.prompting import TEXT, TEXTS, json_request, record
from ragtide.questions.repairs import Repair
from ragtide.questions.reviewing import review
from ragtide.questions.screening import REASONS
from ragtide.questions.states import Checked
from ragtide.questions.writer import Writer
from ragtide.records import Request, Row

_SCHEMA = record({"evidence": TEXTS, "reference": TEXT})
_WHY = REASONS | {
    "declined": stored("the new words do not answer it"),
    "partial": stored("the new evidence leaves out a document that it needs"),
    "counted": stored("the model would rewrite it"),
}


class Stale(NamedTuple):
    item: Row
    checked: Checked
    earlier: Sequence[str]
    """These are the questions before it in its conversation."""

    @property
    def asked(self) -> str:
        before = f"(Asked earlier in this conversation: {' '.join(self.earlier)})\n" if self.earlier else ""
        return f"{before}{self.item['question']}"


def rewrite(writer: Writer, corpus: Corpus, stale: Sequence[Stale]) -> list[Repair | str]:
    """Return for each question its repair, or why it has none."""
    draws = [_draw(corpus, one.checked) for one in stale]
    replies = writer.ask_all("rewrite", list(map(_request, stale, draws)))
    drafts: dict[int, Draft] = {}
    faults: dict[int, str | None] = {}
    for at, (one, draw, reply) in enumerate(zip(stale, draws, replies, strict=True)):
        if reply is not None:
            draft = read_draft(draw, reply | {"question": one.asked})
            faults[at] = _fault(draft)
            drafts |= {} if faults[at] else {at: draft}
        elif writer.session.only_counts:
            quotes = tuple(edit.new for edit in one.checked.edits if edit.new)
            drafts[at] = Draft(draw, (Question(one.asked, " ".join(one.item["reference"]), quotes),))
        else:
            faults[at] = "call_failed"
    for at, fault in zip(
        drafts, review(writer, list(drafts.values()), lambda _: [], is_new=False), strict=True
    ):
        is_counted = writer.session.only_counts and (replies[at] is None or fault == "call_failed")
        faults[at] = "counted" if is_counted else fault
    return [
        _WHY[why] if (why := faults[at]) else _repair(one.item, drafts[at].questions[0], writer.model)
        for at, one in enumerate(stale)
    ]


def _draw(corpus: Corpus, checked: Checked) -> Draw:
    """Return the passages around the new words, and around the evidence that still stands."""
    places = [(edit.source, as_quote(edit.new)) for edit in checked.edits if edit.source and edit.new]
    places += [(one.source, one.quote) for one in checked.anchors if corpus.holds(one.source, one.quote)]
    passages = (Passage(source, corpus.passage(source, quote), source) for source, quote in places)
    return Draw("fact", tuple(dict.fromkeys(passages)))


def _request(stale: Stale, draw: Draw) -> Request:
    parts = [
        block("question", stale.asked),
        *(block("old_reference", one) for one in stale.item["reference"]),
    ]
    for passage in draw.passages:
        parts += [block("heading", passage.heading), block("passage", passage.text)]
    return json_request("rewrite", parts, _SCHEMA)


def _fault(draft: Draft) -> str | None:
    """Screen the answer alone, since the question's wording is not the model's."""
    (question,), passages = draft.questions, draft.draw.passages
    if not as_quote(question.reference):
        return "declined"
    found = [
        {one.source for one in passages if stands_in(as_quote(quote), normal(one.text))}
        for quote in question.evidence
    ]
    if not (found and all(found)):
        return "quote_not_found"
    return None if set.union(*found) == {one.source for one in passages} else "partial"


def _repair(item: Row, answered: Question, model: str) -> Repair:
    new: Row = {"evidence": list(answered.evidence), "written_by": model}
    # Where the answer is the same, its other accepted wordings stay.
    if as_quote(answered.reference) in map(as_quote, item["reference"]):
        new["reference"] = item["reference"]
    elif item["reference"]:
        new["reference"] = [answered.reference]
    old = {name: item[name] for name in ("reference", "evidence")}
    return Repair.of("rewrite", item["item_id"], item["question"], old, new)
