"""Asking for a draft of a question, and reading it."""

from collections.abc import Sequence
from dataclasses import dataclass

from ragtide.language.quotes import as_quote, stands_in
from ragtide.language.sentences import sentences
from ragtide.language.template import fill
from ragtide.language.words import length
from ragtide.metrics.judged.prompts import block
from ragtide.questions.drawing import Draw
from ragtide.questions.prompting import TEXT, TEXTS, json_request, prompt, record
from ragtide.questions.wording import chinese_script
from ragtide.records import Request, Row, digest

TURNS = ("first", "follow_up")
"""A conversation's reply has an object under each of these keys."""
_ANSWERED = record({"evidence": TEXTS, "question": TEXT, "reference": TEXT})
_SCHEMAS = {"follow_up": record(dict.fromkeys(TURNS, _ANSWERED)), "unanswerable": record({"question": TEXT})}
_EXAMPLES, _EXAMPLE_SIZE = 6, 300
_LEAST_WORDS = 4


@dataclass(frozen=True)
class Question:
    text: str
    reference: str = ""
    evidence: tuple[str, ...] = ()


@dataclass(frozen=True)
class Draft:
    draw: Draw
    questions: tuple[Question, ...]
    """A conversation has two, and any other kind one."""


def draft_request(draw: Draw, asked: Sequence[str], like: Sequence[str]) -> Request:
    """`asked` are the questions that the passage has already given, and `like` are real users' questions."""
    first, texts = draw.passages[0].text, prompt("draft")
    examples = sorted(like, key=lambda one: digest(first, one))[:_EXAMPLES]
    parts = [block("style", one[:_EXAMPLE_SIZE]) for one in examples]
    for passage in draw.passages:
        parts += [block("heading", passage.heading), block("passage", passage.text)]
    parts += [block("focus", draw.focus)] if draw.focus else []
    parts += [block("asked", one) for one in asked]
    script = chinese_script(first)
    language = f"{script} Chinese".strip() if script is not None else "the passage's language"
    parts.append(f"{texts['kinds'][draw.kind]} {fill(texts['language'], {'language': language})}")
    return json_request("draft", parts, _SCHEMAS.get(draw.kind, _ANSWERED))


def read_draft(draw: Draw, reply: Row) -> Draft:
    questions = []
    for turn in [reply[name] for name in TURNS] if draw.kind == "follow_up" else [reply]:
        quotes = dict.fromkeys(_widened(quote, draw) for quote in turn.get("evidence", ()) if as_quote(quote))
        questions.append(Question(turn["question"], turn.get("reference", ""), tuple(quotes)))
    return Draft(draw, tuple(questions))


def likely_draft(draw: Draw) -> Draft:
    """Return a draft of the usual size, from which a dry run measures the calls that follow."""
    text = draw.passages[0].text
    quotes = tuple(passage.text[:200] for passage in draw.passages)
    question = Question(f"{digest(draw.kind, draw.focus)[:4]} {text[:60]}", text[:20], quotes)
    return Draft(draw, (question,) * (len(TURNS) if draw.kind == "follow_up" else 1))


def _widened(quote: str, draw: Draw) -> str:
    """Return the sentence in place of a quote so short that it could stand in any document."""
    if length(quote) >= _LEAST_WORDS:
        return quote
    around = (one for passage in draw.passages for one in sentences(passage.text))
    return next((one for one in around if stands_in(as_quote(quote), as_quote(one))), quote)
