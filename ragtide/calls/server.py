"""The base class of everything that a paid call goes to."""

import re
from typing import Self

TOO_LONG = re.compile(
    r"context[_ ](length|size|window)|range of input length|maximum context|too many (input )?tokens"
    r"|too long|(prompt|input) is too large|string_above_max_length|length less than|maxLength",
    re.I,
)
"""This matches the ways in which servers say that a request is too long for the model."""


class Server:
    """A subclass checks its settings as it is made, and opens its connections in `async with`."""

    def __init__(self, name: str, url: object = "") -> None:
        self.name = name
        """Messages about the server begin with this, such as "The judge (openai/gpt-4o at ...)"."""
        self.url = url
        """The URL is part of a call's key, so a reply is reused only from the same server."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        pass
