"""Who may use the pages: this machine's user or a password's holder, and never another site."""

import base64
import binascii
import secrets
from collections.abc import Awaitable, Callable
from ipaddress import ip_address

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse

from ragtide.origin import is_from_another_site

PASSWORD = "RAGTIDE_UI_PASSWORD"
_HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Guard:
    def __init__(self, password: str | None) -> None:
        self._password = password

    async def __call__(self, request: Request, handle: Callable[[Request], Awaitable[Response]]) -> Response:
        response = self._refusal(request) or await handle(request)
        response.headers.update(_HEADERS)
        return response

    def _refusal(self, request: Request) -> Response | None:
        headers = request.headers
        if self._password:
            if not secrets.compare_digest(_given(headers.get("authorization", "")), self._password.encode()):
                challenge = {"WWW-Authenticate": 'Basic realm="ragtide", charset="UTF-8"'}
                return PlainTextResponse("Give the password, with any user name.", 401, challenge)
        # A site can point a name of its own at loopback, and would then count as the same origin.
        elif not is_loopback(request.url.hostname or ""):
            return PlainTextResponse(f"Use 127.0.0.1 or localhost, or set {PASSWORD}.", 403)
        # The browser adds a remembered password to another site's requests too.
        if is_from_another_site(request.method, headers):
            return PlainTextResponse("Another site cannot use these pages.", 403)
        return None


def _given(authorization: str) -> bytes:
    try:
        return base64.b64decode(authorization.partition(" ")[2].encode()).partition(b":")[2]
    except binascii.Error:
        return b""
