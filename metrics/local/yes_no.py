"""Answers that open with a plain yes or no."""

import regex

from ragtide.metrics.local.wording import plain

_YES = regex.compile(
    r"(?:yes|yeah|yep|true|correct|是的?|对的?|可以|能|会|有的?|需要|正确|没错)(?:\s*[^\w\s]|$)"
)
_NO = regex.compile(
    r"(?:no|nope|false|否|不(?:是的?|对|可以|能|会|行|需要|用)?|没有)(?:\s*(?!\. ?\d|-\w)[^\w\s]|$)"
)
_OPENING = regex.compile(r"^\s*\w+\s*(?:[^\w\s]\s*|$)")


def yes_or_no(text: str) -> bool | None:
    """Return True or False if the text opens with a plain yes or no, else None."""
    opening = plain(text)
    return True if _YES.match(opening) else False if _NO.match(opening) else None


def is_bare(text: str) -> bool:
    """Return whether the text is a yes or no and nothing more."""
    return any(pattern.fullmatch(plain(text)) for pattern in (_YES, _NO))


def after_yes_or_no(text: str) -> str:
    """Return the text without its opening yes or no, which states nothing apart from the question."""
    return text if yes_or_no(text) is None else _OPENING.sub("", text)
