"""A judge or dimension against rows that people labelled."""

from typing import Any

from ragtide.flows.pipeline import run_stages
from ragtide.run.context import Trigger, open_run
from ragtide.run.earlier import Earlier
from ragtide.suite.settings import Sample
from ragtide.suite.suite import Suite
from ragtide.tasks.calibration import compare, labelled
from ragtide.tasks.ingest import ingest


def calibrate(suite: Suite, limit: int | None = None, fresh: bool = False) -> dict[str, Any]:
    """Score the suite's dataset on its one metric. It is stored as a run, so no verdict is paid for twice."""
    as_labelled = {
        "name": f"calibrate:{suite.dataset.stem}",
        "retriever": None,
        "generator": None,
        "gate": None,
        "dask": None,
        "sample": Sample(size="all", by=[], seed=suite.sample.seed),
        "dimensions": {name: found for name, found in suite.dimensions.items() if name in suite.metrics},
    }
    with open_run(
        suite.dataset, suite.model_copy(update=as_labelled), limit, fresh, Trigger("calibrate", trial=True)
    ) as run:
        labels = labelled(run, dataset := ingest(run, ["label"]))
        return compare(run, run_stages(run, dataset, Earlier()), labels)
