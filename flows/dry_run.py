"""A run's checks and forecast, without a model or a Prefect server."""

from typing import Any

from ragtide.files import Place
from ragtide.suite.suite import Suite
from ragtide.tasks.forecast import forecast
from ragtide.tasks.ingest import ingest
from ragtide.tasks.run import Occasion, open_run
from ragtide.tasks.sample import sample


def dry_run(path: Place, suite: Suite, limit: int | None = None, fresh: bool = False) -> dict[str, Any]:
    with open_run(path, suite.model_copy(update={"dask": None}), limit, fresh, Occasion(), dry=True) as run:
        return forecast(run, sample(run, ingest(run)))
