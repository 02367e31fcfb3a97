"""A Prefect server on loopback, which prints its URL and ends with its input.

Given a home and perhaps a port, it has the scheduler, automations and the UI. Otherwise it is a throwaway.
"""

import asyncio
import gc
import os
import shutil
import socket
import sqlite3
import sys
import tempfile
import threading
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path

import platformdirs
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from ragtide.origin import is_from_another_site

_CALLED_BY_A_FLOW = ("/admin", "/artifacts", "/csrf-token", "/events", "/flow_runs", "/flows", "/logs")


def _end_with_input(scratch: str) -> None:
    sys.stdin.read()
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


async def _create_database(home: Path) -> None:
    """Create or migrate the database. That takes seconds, so an empty one is cached per Prefect version."""
    from prefect.server.database import provide_database_interface

    database = home / "prefect.db"
    kept = platformdirs.user_cache_path("ragtide") / f"prefect-{version('prefect')}.db"
    if database.exists():
        await provide_database_interface().create_db()
        return
    if kept.exists():
        shutil.copy(kept, database)
        return
    await provide_database_interface().create_db()
    with suppress(OSError, sqlite3.Error), closing(sqlite3.connect(database)) as connection:
        kept.parent.mkdir(parents=True, exist_ok=True)
        draft = kept.with_suffix(f".{home.name}")
        connection.execute("vacuum into ?", [str(draft)])
        draft.replace(kept)


def _listen(port: int | None) -> socket.socket:
    if port is None:
        with suppress(OSError):
            return socket.create_server(("127.0.0.1", 4200))
    return socket.create_server(("127.0.0.1", port or 0))


def _own_site_only(app: ASGIApp) -> ASGIApp:
    """Wrap the app to refuse other sites' requests.

    CORS only hides the reply from another site; its plain requests and websockets would still be obeyed.
    """

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or not is_from_another_site(
            scope.get("method", ""), Headers(scope=scope)
        ):
            await app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            await PlainTextResponse("Another site cannot use this server.", 403)(scope, receive, send)

    return guarded


async def _serve(home: Path, listener: socket.socket, whole: bool) -> None:
    import uvicorn
    from prefect.server.api import server as api
    from starlette.middleware.trustedhost import TrustedHostMiddleware

    await _create_database(home)
    if not whole:
        # FastAPI prepares each router that a request passes on its way to the right one.
        routers = sorted(api.API_ROUTERS, key=lambda router: router.prefix not in _CALLED_BY_A_FLOW)
        vars(api)["API_ROUTERS"] = tuple(routers)
    # A web page could otherwise reach this server under a name of its own that resolves to loopback.
    app = TrustedHostMiddleware(
        _own_site_only(api.create_app(ephemeral=not whole)), ["127.0.0.1", "localhost"]
    )
    # The lifespan starts the services that record tasks and events, which nobody could read in a throwaway.
    server = uvicorn.Server(uvicorn.Config(app, log_level="critical", lifespan="auto" if whole else "off"))
    serving = asyncio.create_task(server.serve([listener]))
    while not (server.started or serving.done()):
        await asyncio.sleep(0.01)
    if server.started:
        gc.freeze()
        gc.enable()
        print(f"http://127.0.0.1:{listener.getsockname()[1]}/api", flush=True)
    await serving


def main(home: str | None = None, port: str | None = None) -> None:
    # Starting makes millions of objects that last, and looking through them for garbage takes a second.
    gc.disable()
    scratch = tempfile.mkdtemp(prefix="ragtide-prefect-")
    threading.Thread(target=_end_with_input, args=[scratch], daemon=True).start()
    try:
        folder = Path(home or scratch)
        folder.mkdir(parents=True, exist_ok=True)
        # Whoever can write the database can run code, even in a store that a group shares.
        folder.chmod(0o700)
        # Prefect also reads settings from the working directory.
        os.chdir(scratch)
        listener = _listen(int(port) if port else None if home else 0)
        os.environ |= {
            "PREFECT_HOME": str(folder),
            "PREFECT_UI_ENABLED": str(bool(home)),
            "PREFECT_UI_API_URL": "/api",
            "PREFECT_UI_STATIC_DIRECTORY": str(Path(scratch) / "ui"),
            "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
            # By default any site in the user's browser could create deployments, and so run code.
            "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": f"http://127.0.0.1:{listener.getsockname()[1]}",
            "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
            "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": str(bool(home)),
        }
        asyncio.run(_serve(folder, listener, whole=bool(home)))
    except Exception as error:
        print(repr(error), flush=True)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
