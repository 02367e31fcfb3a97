"""Long lists, a page at a time."""

from typing import Annotated
from urllib.parse import urlencode

from fastapi import Query

PAGE = 50
Skip = Annotated[int, Query(ge=0, le=10**9)]


def neighbours(skip: int, count: int, **kept: str) -> dict[str, str]:
    """Return the addresses of the `prev` and `next` pages, where they exist, with the `kept` parameters."""
    starts = {}
    if skip:
        starts["prev"] = max(0, min(skip, count) - PAGE)
    if skip + PAGE < count:
        starts["next"] = skip + PAGE
    given = {name: value for name, value in kept.items() if value}
    return {side: f"?{urlencode(given | {'skip': start})}" for side, start in starts.items()}
