"""Estimates of token counts, and sums of costs."""

from collections.abc import Iterable

from ragtide.records import Request

JUDGMENT_TOKENS, ANSWER_TOKENS, PASSAGE_TOKENS = 60, 150, 300
"""These lengths are assumed before a call is made."""


def text_tokens(text: str) -> int:
    """Estimate the tokens in a text, at four ASCII characters or one Chinese character each."""
    wide = (len(text.encode()) - len(text)) // 2
    return wide + (len(text) - wide + 3) // 4


def request_tokens(request: Request) -> tuple[int, int]:
    """Estimate the input and output tokens of a chat call."""
    given = sum(4 + text_tokens(message["content"]) for message in request.messages)
    return given, JUDGMENT_TOKENS * request.judgments or ANSWER_TOKENS


def total(costs: Iterable[float | None]) -> float | None:
    """Return the sum of the costs, or None if any of them is unknown."""
    found = list(costs)
    return None if None in found else round(sum(filter(None, found)), 12)


def filler(name: str, tokens: int) -> str:
    """Return text of about that many tokens for a dry run. The name keeps two calls from looking alike."""
    return f"{name}{' ...' * tokens}"
