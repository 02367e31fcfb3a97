"""A run's checks and forecast, without a model or a Prefect server."""

from typing import Any

from ragtide.files import PathLike
from ragtide.history.store import Store
from ragtide.run.context import Trigger, open_run
from ragtide.suite.suite import Suite
from ragtide.tasks.forecast import forecast
from ragtide.tasks.ingest import ingest
from ragtide.tasks.sample import sample


def dry_run(
    path: PathLike,
    suite: Suite,
    limit: int | None = None,
    fresh: bool = False,
    baseline: str | None = None,
    resume: bool = False,
) -> dict[str, Any]:
    if baseline is not None:
        Store(suite.store).find_run(baseline)
    with open_run(
        path, suite.model_copy(update={"dask": None}), limit, fresh, Trigger(resume=resume), dry=True
    ) as run:
        return forecast(run, sample(run, ingest(run)))
