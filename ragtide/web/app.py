"""The application, and the server that runs it."""

import os
import pkgutil
import socket
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from ragtide import web
from ragtide.errors import BadInput, RagtideError
from ragtide.language.translation import retranslate, tr
from ragtide.web.guard import PASSWORD, Guard, is_loopback
from ragtide.web.languages import in_readers_language
from ragtide.web.responses import page
from ragtide.web.site import Site

_PORT = 8765


def serve(site: Site, host: str, port: int | None, ready: Callable[[str], None]) -> None:
    """Serve the pages until interrupted. `ready` is given the address once connections are taken."""
    password = os.environ.get(PASSWORD)
    if not (password or is_loopback(host)):
        raise BadInput(f"--host {host} lets other machines in. Put a password in {PASSWORD}.")
    app = application(site, password)
    with _listen(host, port) as listener, suppress(KeyboardInterrupt):
        name = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        ready(f"http://{f'[{name}]' if ':' in name else name}:{listener.getsockname()[1]}")
        uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=5)).run([listener])


def application(site: Site, password: str | None = None) -> FastAPI:
    """Return the application, with the pages of every module in this package that has `routes`."""
    app = FastAPI(openapi_url=None)
    for error in (RagtideError, HTTPException, RequestValidationError):
        app.add_exception_handler(error, _explained)
    app.middleware("http")(in_readers_language)
    app.middleware("http")(Guard(password))
    # The switch asks for this, so that the middleware sets its cookie.
    app.get("/language")(lambda: None)
    for found in pkgutil.iter_modules(web.__path__):
        if routes := getattr(import_module(f"{web.__name__}.{found.name}"), "routes", None):
            app.include_router(routes(site))
    return app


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
    status, message = 400 if isinstance(error, BadInput) else 503, retranslate(str(error))
    if isinstance(error, HTTPException):
        status, message = error.status_code, tr("There is no page at this address.")
    elif isinstance(error, RequestValidationError):
        names = ", ".join(dict.fromkeys(str(problem["loc"][-1]) for problem in error.errors()))
        status, message = 422, tr("Check these values, and try again: {names}.", names=names)
    if request.method == "GET":
        return page("error.html", status=status, message=message)
    return JSONResponse({"detail": message}, status)
