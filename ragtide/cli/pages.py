"""`report`, `ui` and `review`."""

import os
import sys
import tempfile
import threading
import webbrowser
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlencode

import typer

from ragtide.cli.options import JsonOption, RunArgument, StoreOption, open_store, print_json
from ragtide.errors import BadInput, printable
from ragtide.language.translation import Language, speaking

if TYPE_CHECKING:
    from ragtide.history.store import Store
    from ragtide.web.site import Site

OpenOption = Annotated[bool, typer.Option("--open/--no-open", help="Open it in the browser.")]
HostOption = Annotated[str, typer.Option(help="Beyond loopback, RAGTIDE_UI_PASSWORD must be set.")]
PortOption = Annotated[int | None, typer.Option(min=0, max=65535, help="Default: 8765, or any free one.")]


def report(
    run: RunArgument = "latest",
    new: Annotated[str | None, typer.Argument(help="A newer run, to compare with the first.")] = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", help="Write it here, and do not open it.")
    ] = None,
    lang: Annotated[
        Language | None, typer.Option(help="Default: the suite's `language`, or its questions'.")
    ] = None,
    open_: OpenOption = True,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Open a run's HTML report, with the labels given so far, or the comparison of two runs."""
    from ragtide.files import resolve_path, write_bytes
    from ragtide.report.page import report_page
    from ragtide.report.summary import summarize
    from ragtide.report.sweep_page import sweep_page
    from ragtide.report.sweep_summary import summarize_sweep

    if output and not output.lower().endswith((".html", ".htm")):
        raise BadInput(f"{output}: end the name in .html.")
    opened = open_store(store)
    ids = [opened.find_run(name, sweeps_too=not new) for name in (run, new) if name]
    target = resolve_path(output) if output else _report_folder(opened) / f"{'-'.join(ids)}.html"
    if opened.is_sweep(ids[-1]):
        sweep = summarize_sweep(opened, ids[-1])
        with speaking(lang or sweep["language"]):
            page = sweep_page(sweep)
    else:
        page = report_page(opened, summarize(opened, ids[-1]), ids[0] if new else None, language=lang)
    write_bytes(target, page.encode())
    print_json({"run_id": ids[-1], "report": str(target)}) if as_json else print(printable(str(target)))
    if open_ and not (output or as_json):
        _browse(Path(str(target)).as_uri())


def ui(
    suites: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[SUITE]...", help="The suites that the pages may run. Default: ./ragtide.toml."
        ),
    ] = None,
    host: HostOption = "127.0.0.1",
    port: PortOption = None,
    open_: OpenOption = True,
    store: StoreOption = None,
) -> None:
    """Serve the console: start and follow evaluations, and read their results, until stopped."""
    from ragtide.web.site import open_site

    _serve(open_site(suites or [], store), host, port, "/", open_)


def review(
    run: RunArgument = "latest",
    metric: Annotated[str | None, typer.Option(help="A human_label dimension, or a judged metric.")] = None,
    size: Annotated[int | None, typer.Option(min=1, help="Items to label. Default: 100 in an audit.")] = None,
    rater: Annotated[str | None, typer.Option(metavar="NAME", help="Who gives the labels.")] = None,
    export: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write the queue as .xlsx or .csv.")
    ] = None,
    import_: Annotated[
        str | None, typer.Option("--import", metavar="FILE", help="Save a sheet's labels.")
    ] = None,
    results: Annotated[bool, typer.Option("--results", help="Print what the labels show.")] = False,
    host: HostOption = "127.0.0.1",
    port: PortOption = None,
    open_: OpenOption = True,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Label a run's answers, in the browser or in a spreadsheet, and audit its judge."""
    from ragtide.files import resolve_path
    from ragtide.report.audit import audit_lines, audits
    from ragtide.report.terminal import say
    from ragtide.review import sheet
    from ragtide.review.queue import Queue
    from ragtide.web.site import Site

    if export and import_:
        raise BadInput("Give --export or --import, not both.")
    opened = open_store(store)
    run_id = opened.find_run(run)
    done = sheet.read_sheet(opened, run_id, rater, resolve_path(import_)) if import_ else {}
    found = audits(opened, run_id)
    if not found:
        raise BadInput(f"Run {run_id} has nothing to label: no human_label, and no score from its own judge.")
    usual = [name for name, audit in found.items() if audit["human"]] or list(found)
    chosen = metric or (usual[0] if len(usual) == 1 else None)
    queue = Queue(opened, run_id, chosen) if chosen else None
    if export:
        if not queue:
            raise BadInput(f"Say what to label with --metric, one of: {', '.join(found)}.")
        count = sheet.write_sheet(queue, size, rater, target := resolve_path(export))
        written = {"run_id": run_id, "metric": chosen, "items": count, "output": str(target)}
        print_json(written) if as_json else say(f"Wrote {count:,} items to label on {chosen} to {target}")
    elif as_json:
        print_json({"run_id": run_id, **done, "metrics": {metric: found[metric]} if metric else found})
    elif import_ or results:
        if done:
            say("Labels saved: {saved:,}. There already: {unchanged:,}.".format(**done))
        for name in [metric] if metric else found:
            say(name, "bold")
            say("\n".join(f"  {line}" for line in audit_lines(found[name])))
    else:
        query = {
            key: value for key, value in {"metric": chosen, "rater": rater, "size": size}.items() if value
        }
        path = f"/review/{run_id}{'/queue' * bool(queue)}{'?' * bool(query)}{urlencode(query)}"
        _serve(Site(opened), host, port, path, open_)


def _report_folder(store: "Store") -> Path:
    """Return a folder in the store, where deleting a run finds its pages, unless that is read-only."""
    try:
        (folder := store.make_work() / "reports").mkdir(exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, BadInput):
        return Path(tempfile.mkdtemp(prefix="ragtide-"))
    return folder


def _serve(site: "Site", host: str, port: int | None, path: str, open_: bool) -> None:
    from ragtide.web.app import serve

    def ready(address: str) -> None:
        print(f"Serving {address}{path} (Ctrl-C stops it)", flush=True)
        if open_:
            threading.Thread(target=_browse, args=[address + path], daemon=True).start()

    serve(site, host, port, ready)


def _browse(url: str) -> None:
    # Without a screen, Python would start a text browser in this terminal.
    if sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys():
        webbrowser.open(url)
