"""Detection of cross-site requests, for both of ragtide's servers."""

from collections.abc import Mapping


def is_from_another_site(method: str, headers: Mapping[str, str]) -> bool:
    """Return whether another site's page made the request.

    Following a link from another site does not count. Header names must be in lower case.
    """
    origin = headers.get("origin")
    foreign = headers.get("sec-fetch-site") not in (None, "none", "same-origin") or (
        origin is not None and origin.partition("://")[2] != headers.get("host")
    )
    return foreign and not (method == "GET" and headers.get("sec-fetch-dest") == "document")
