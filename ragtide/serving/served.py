"""What `serve` keeps in a store, so that `synced` can find its server."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ragtide.errors import BadInput
from ragtide.history.store import Store


def password_file(store: Store) -> Path:
    return store.work / "server.password"


def lasting_password(store: Store) -> str:
    """Return the store's password for its own server. It survives restarts, so that scripts can hold it."""
    with suppress(OSError, ValueError):
        if password_file(store).stat().st_uid == os.getuid() and (kept := _read(password_file(store))):
            return kept
    return f"ragtide:{secrets.token_urlsafe()}"


@contextmanager
def claimed(store: Store) -> Iterator[None]:
    """Hold the store for this `serve` alone."""
    lock = FileLock(store.make_work() / "serve.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise BadInput(
            f"{store.root} is already served. Stop that `ragtide serve`, and give one all the suites."
        ) from None
    try:
        (store.work / "server").unlink(missing_ok=True)
        yield
    finally:
        (store.work / "server").unlink(missing_ok=True)
        lock.release()


def announce(store: Store, url: str, password: str | None) -> None:
    """Record the server's address, and its password if ragtide chose it, which only the owner can read."""
    password_file(store).unlink(missing_ok=True)
    if password:
        password_file(store).touch(0o600, exist_ok=False)
        password_file(store).write_text(password)
    (store.work / "server").write_text(url)


def find_server(store: Store) -> tuple[str | None, str | None]:
    """Return the address and the password of the store's server. Either is None if there is none."""
    if not (url := _read(store.work / "server")):
        return None, None
    try:
        # After `kill -9` the address stays, and another program may have its port by now.
        with FileLock(store.work / "serve.lock", timeout=0):
            return None, None
    except (Timeout, PermissionError):
        return url, _read(password_file(store))


def _read(path: Path) -> str | None:
    with suppress(OSError):
        return path.read_text().strip() or None
    return None
