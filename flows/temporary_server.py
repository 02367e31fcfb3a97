"""A Prefect server on loopback with a throwaway database. It prints its URL, and ends with its input."""

import asyncio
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


def _end_with_input(home: str) -> None:
    sys.stdin.read()
    shutil.rmtree(home, ignore_errors=True)
    os._exit(0)


async def _create_database(home: Path) -> None:
    """Migrating an empty database takes seconds, so a copy is kept for each version of Prefect."""
    from prefect.server.database import provide_database_interface

    database = home / "prefect.db"
    kept = platformdirs.user_cache_path("ragtide") / f"prefect-{version('prefect')}.db"
    if kept.exists():
        shutil.copy(kept, database)
        return
    await provide_database_interface().create_db()
    with suppress(OSError, sqlite3.Error), closing(sqlite3.connect(database)) as connection:
        kept.parent.mkdir(parents=True, exist_ok=True)
        draft = kept.with_suffix(f".{home.name}")
        connection.execute("vacuum into ?", [str(draft)])
        draft.replace(kept)


async def _serve(home: Path) -> None:
    import uvicorn
    from prefect.server.api.server import create_app

    await _create_database(home)
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(create_app(ephemeral=True, final=True), log_level="critical"))
    serving = asyncio.create_task(server.serve([listener]))
    while not (server.started or serving.done()):
        await asyncio.sleep(0.01)
    if server.started:
        print(f"http://127.0.0.1:{listener.getsockname()[1]}/api", flush=True)
    await serving


def main() -> None:
    home = tempfile.mkdtemp(prefix="ragtide-prefect-")
    threading.Thread(target=_end_with_input, args=[home], daemon=True).start()
    # Prefect also reads settings from the working directory.
    os.chdir(home)
    os.environ |= {
        "PREFECT_HOME": home,
        "PREFECT_UI_ENABLED": "false",
        "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    }
    try:
        asyncio.run(_serve(Path(home)))
    except Exception as error:
        print(repr(error), flush=True)
    finally:
        shutil.rmtree(home, ignore_errors=True)


if __name__ == "__main__":
    main()
