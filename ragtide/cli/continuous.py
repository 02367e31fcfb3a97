"""`serve` and `synced`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from ragtide.cli.options import StoreOption, open_store
from ragtide.errors import BadInput, RagtideError


def serve(
    suites: Annotated[list[Path], typer.Argument(metavar="SUITE.toml...", help="Suites with a [schedule].")],
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="For its own Prefect server. Default: 4200, or any free one."),
    ] = None,
    store: StoreOption = None,
) -> None:
    """Run suites on their schedules and after each sync, until stopped."""
    from ragtide.suite.loading import is_suite_file, load_suite

    if odd := [path for path in suites if not is_suite_file(path)]:
        raise BadInput(f"{odd[0]}: expected a suite file, ending in .toml.")
    loaded = {path.resolve(): load_suite(path, store=store) for path in suites}
    from ragtide.flows import serve as serving

    serving.serve(loaded, port)


def synced(
    kb: Annotated[str, typer.Argument(metavar="KB", help="The name that suites give as on_sync.")],
    version: Annotated[
        str | None, typer.Option(help="One version gives one run, however often it is sent.")
    ] = None,
    store: StoreOption = None,
) -> None:
    """Say that a knowledge base has finished a sync."""
    from ragtide.progress import notice
    from ragtide.providers.sync_events import post_sync

    if not (url := os.environ.get("PREFECT_API_URL")):
        address = open_store(store).server_address
        if not address.exists():
            raise RagtideError(
                "No `ragtide serve` is running on this store. Start one, or set PREFECT_API_URL."
            )
        url = address.read_text()
    heard = post_sync(url, kb, {"version": version} if version else {})
    notice(f"Delivered the sync of {kb}." + ("" if heard else f' But no served suite has on_sync = "{kb}".'))
