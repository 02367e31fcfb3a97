"""Telling a request that another site's page made, for both of ragtide's servers."""

from collections.abc import Mapping


def is_from_another_site(method: str, headers: Mapping[str, str]) -> bool:
    """Following a link from another site does not count. Header names are in lower case."""
    origin = headers.get("origin")
    foreign = headers.get("sec-fetch-site") not in (None, "none", "same-origin") or (
        origin is not None and origin.partition("://")[2] != headers.get("host")
    )
    return foreign and not (method == "GET" and headers.get("sec-fetch-dest") == "document")
