"""`serve` and `synced`."""

from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Annotated

import typer

from ragtide.cli.options import StoreOption, open_store
from ragtide.errors import BadInput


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
    from ragtide.flows.evaluate import dry_run
    from ragtide.flows.triggered import triggered
    from ragtide.serving import serve as serving

    serving.serve(loaded, port, triggered, dry_run)


def synced(
    kb: Annotated[str, typer.Argument(metavar="KB", help="The name that suites give as on_sync.")],
    version: Annotated[
        str | None, typer.Option(help="One version gives one run, however often it is sent.")
    ] = None,
    store: StoreOption = None,
) -> None:
    """Say that a knowledge base has finished a sync."""
    from ragtide.history.store import Store
    from ragtide.progress import notice
    from ragtide.serving.events import configured_url, connected, has_listener, post_sync
    from ragtide.serving.served import find_server
    from ragtide.suite.loading import find_store

    configured, own_url, password = configured_url(), None, None
    with suppress(BadInput) if configured else nullcontext():
        own_url, password = find_server(Store(find_store(store)) if configured else open_store(store))
    with connected(own_url, password) as client:
        post_sync(client, kb, {"version": version} if version else {})
        unheard = "" if has_listener(client, kb) else f' But no served suite has on_sync = "{kb}".'
    notice(f"Delivered the sync of {kb}.{unheard}")
