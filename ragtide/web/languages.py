"""The language of each request: the one chosen with the switch, or else the browser's."""

from collections.abc import Awaitable, Callable

from fastapi import Request, Response

from ragtide.language.translation import LANGUAGES, preferred, speaking

_COOKIE, _YEAR = "ragtide_language", 365 * 86_400


async def in_readers_language(request: Request, handle: Callable[[Request], Awaitable[Response]]) -> Response:
    asked = request.query_params.get("lang")
    chosen = [known for name in (asked, request.cookies.get(_COOKIE)) for known in LANGUAGES if name == known]
    with speaking(chosen[0] if chosen else preferred(request.headers.get("accept-language", ""))):
        response = await handle(request)
    if chosen and chosen[0] == asked:
        response.set_cookie(_COOKIE, chosen[0], _YEAR, samesite="strict")
    return response
