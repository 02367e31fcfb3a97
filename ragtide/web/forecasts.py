"""What a form's run would do, found without a paid call."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ragtide.records import digest
from ragtide.web.choices import Order

if TYPE_CHECKING:
    from ragtide.run.context import Run

_estimating = threading.Lock()
"""A dry run reloads the user's modules, so only one goes at a time."""


def forecast_of(order: Order) -> dict[str, Any]:
    # The stages take a second to import, which the other pages need not wait for.
    from ragtide.flows.evaluate import dry_run
    from ragtide.flows.rescore import rescore
    from ragtide.run.arguments import requested

    basis, store = order.basis, str(order.suite.store)
    with _estimating:
        if basis.rescore:
            return dict(rescore(basis.rescore, order.settings, store, suite=basis.file, dry=True))
        with requested(basis.source, order.settings, store, {}) as request:
            return dry_run(request)


def version_of(order: Order) -> str:
    """Return a hash of the settings, dimensions, dataset and documents that a forecast is made from."""
    with _opened(order) as run:
        return digest(run.public_settings(), run.attempt.state.fingerprint)


def can_resume(order: Order) -> bool:
    """Return whether `--resume` would go on with an earlier run. Otherwise it would pay for a new one."""
    with _opened(order, resume=True) as run:
        return run.attempt.passed_over is None


@contextmanager
def _opened(order: Order, resume: bool = False) -> Iterator["Run"]:
    from ragtide.run.arguments import requested
    from ragtide.run.context import open_run
    from ragtide.run.rescoring import rescoring_request

    basis, store = order.basis, str(order.suite.store)
    with _estimating, requested(basis.source, order.settings, store, {}) as request:
        if basis.rescore:
            request, _ = rescoring_request(basis.rescore, basis.file, order.settings, store)
        with open_run(replace(request, dry=True, resume=resume)) as run:
            yield run
