"""The application, and the server that runs it."""

import os
import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse

from ragtide.errors import BadInput, RagtideError
from ragtide.history.store import Store
from ragtide.web import dimensions, history, review
from ragtide.web.guard import PASSWORD, Guard, is_loopback
from ragtide.web.responses import page

_PORT = 8765


def serve(store: Store, host: str, port: int | None, ready: Callable[[str], None]) -> None:
    """Serve the pages until interrupted. `ready` is given the address once connections are taken."""
    password = os.environ.get(PASSWORD)
    if not (password or is_loopback(host)):
        raise BadInput(f"--host {host} lets other machines in. Put a password in {PASSWORD}.")
    app = FastAPI(openapi_url=None, exception_handlers={RagtideError: _explained})
    app.middleware("http")(Guard(password))
    for pages in (history, dimensions, review):
        app.include_router(pages.routes(store))
    with _listen(host, port) as listener, suppress(KeyboardInterrupt):
        name = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        ready(f"http://{f'[{name}]' if ':' in name else name}:{listener.getsockname()[1]}")
        uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=5)).run([listener])


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    if port is None:
        with suppress(OSError):
            return socket.create_server((host, _PORT), family=family)
    try:
        return socket.create_server((host, port or 0), family=family)
    except OSError as error:
        raise BadInput(f"Cannot listen on {host}: {error.strerror}. Give another --host or --port.") from None


async def _explained(request: Request, error: Exception) -> Response:
    status = 400 if isinstance(error, BadInput) else 503
    if request.method == "GET":
        return page("error.html", status=status, message=str(error))
    return JSONResponse({"detail": str(error)}, status)
