"""Starting ragtide's own Prefect server. This loads no Prefect, so server and caller start in parallel."""

import os
import secrets
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.request import getproxies

from ragtide import NO_TELEMETRY
from ragtide.errors import Stopped


class Launched(NamedTuple):
    url: Callable[[], str]
    """This waits until the server answers, and returns its URL."""
    password: str
    has_ended: Callable[[], bool]


@contextmanager
def launch(
    home: Path | None = None, port: int | None = None, password: str | None = None
) -> Iterator[Launched]:
    """Start a server. With a `home`, it is a full one whose database lasts; without, it is temporary."""
    password = password or f"ragtide:{secrets.token_urlsafe()}"
    # The user's Prefect settings are left out, because they may name a real database.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    environment |= NO_TELEMETRY | {"PREFECT_SERVER_API_AUTH_STRING": password}
    arguments = [str(home), *([] if port is None else [str(port)])] if home else []
    # A proxy could not reach this machine's loopback, and must not see the password.
    bypassed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    if getproxies() and bypassed != "*" and "127.0.0.1" not in bypassed:
        os.environ["no_proxy"] = f"{bypassed},127.0.0.1".lstrip(",")
    # The server ends when its standard input does, which also holds after `kill -9`. Its own session keeps
    # Ctrl-C from ending it before the flow has reported its state.
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "ragtide.serving.server_process", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=environment,
        start_new_session=True,
        text=True,
    ) as server:

        def url() -> str:
            if not (line := server.stdout.readline().strip() if server.stdout else "").startswith("http"):
                raise Stopped(f"The Prefect server did not start: {line}")
            return line

        yield Launched(url, password, lambda: server.poll() is not None)
