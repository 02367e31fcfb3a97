"""The process of a job that a page started. It calls the flow that `ragtide run` or `rescore` would."""

import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from ragtide.cli.flows import flows
from ragtide.errors import OutOfBudget, RagtideError

if TYPE_CHECKING:
    from ragtide.history.jobs import Job

_GRACE = 30
"""A job that has not ended this many seconds after a stop just exits. Its journal is safe either way."""


def main(root: str, folder: Path) -> None:
    with FileLock(folder / "lock"):
        # The server waits for the output to close, as the sign that the lock is held.
        os.dup2(2, 1)
        from ragtide.files import resolve_path
        from ragtide.history.jobs import read_job
        from ragtide.history.store import Store

        if not (job := read_job(Store(resolve_path(root)), folder.name)):
            return
        # A server that was started in the background passes on an order to ignore interrupts.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            threading.Thread(target=_stop_when_asked, args=[job], daemon=True).start()
            with flows(direct=False) as call:
                _work(call, root, job)
            job.state.finished = True
        except (Exception, KeyboardInterrupt) as error:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            traceback.print_exc()
            is_plain = isinstance(error, RagtideError | OSError)
            said = str(error) if is_plain else f"{type(error).__name__}: {error}"
            job.state.error = None if job.stop_file.exists() else said
            job.state.out_of_budget = isinstance(error, OutOfBudget)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        job.save()
        if job.state.finished:
            job.log.unlink(missing_ok=True)


def _work(call: Callable[..., Any], root: str, job: "Job") -> None:
    from ragtide.files import resolve_path
    from ragtide.history.store import Store
    from ragtide.run.context import ON_OPEN
    from ragtide.web.choices import order_of
    from ragtide.web.site import Site

    def opened(run_id: str) -> None:
        job.state.runs = [*(other for other in job.state.runs if other != run_id), run_id]
        job.save()

    ON_OPEN.set(opened)
    order = order_of(Site(Store(resolve_path(root)), job.state.suites), job.state.choices)
    if order.basis.rescore:
        call("rescore", order.basis.rescore, order.settings, root, suite=order.basis.file)
    else:
        call("evaluate", str(order.basis.source), order.settings, root, resume=job.state.resume)


def _stop_when_asked(job: "Job") -> None:
    while not job.stop_file.exists():
        time.sleep(0.2)
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(_GRACE)
    os._exit(3)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
