"""What chat providers share."""

from collections.abc import Collection

from ragtide.records import Request
from ragtide.suite.settings import ChatModel

_WITHOUT = {
    "temperature": "The {} refuses temperature, so it ran at its own default.",
    "json_schema": "The {} takes no JSON schema, so the prompt alone shaped its replies.",
}


def room(settings: ChatModel, request: Request, cutoffs: int) -> int | None:
    """The most tokens of a reply. The default grows with the verdicts asked for, and a cut-off doubles it."""
    tokens = settings.max_tokens
    if tokens and "max_tokens" not in settings.model_fields_set:
        tokens = max(tokens, 150 * request.verdicts)
    return tokens and tokens << cutoffs


def downgrade_notice(section: str, refused: Collection[str]) -> str | None:
    return " ".join(text.format(section) for name, text in _WITHOUT.items() if name in refused) or None
