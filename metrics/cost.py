"""Tokens and money."""

from collections.abc import Iterable

from ragtide.records import Request
from ragtide.suite.settings import Price

VERDICT_TOKENS, ANSWER_TOKENS = 60, 150
"""The lengths that are assumed before a call is made."""


def text_tokens(text: str) -> int:
    """An estimate: four ASCII characters to a token, and one Chinese character."""
    wide = (len(text.encode()) - len(text)) // 2
    return wide + (len(text) - wide + 3) // 4


def request_tokens(request: Request) -> tuple[int, int]:
    """The estimated input and output tokens of a chat call."""
    given = sum(4 + text_tokens(message["content"]) for message in request.messages)
    if request.schema is None:
        return given, ANSWER_TOKENS
    parts = request.schema["properties"]
    return given, VERDICT_TOKENS * (1 if "label" in parts else len(parts))


def cost(price: Price | None, input_tokens: int | None, output_tokens: int | None) -> float | None:
    """None where the price or the usage is unknown: that is not the same as free."""
    if price is None or input_tokens is None or output_tokens is None:
        return None
    return price.of(input_tokens, output_tokens)


def total(costs: Iterable[float | None]) -> float | None:
    """A sum with an unknown part is unknown."""
    found = list(costs)
    return None if None in found else round(sum(filter(None, found)), 12)
