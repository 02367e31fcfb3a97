"""Checking a judge or dimension against rows that people labelled."""

from typing import Any

from ragtide.flows.evaluate import conclude, measure
from ragtide.run.context import open_run
from ragtide.run.earlier import Earlier
from ragtide.run.request import RunRequest, Trigger
from ragtide.suite.settings import Sample
from ragtide.suite.suite import Suite
from ragtide.tasks.calibration import labelled, measure_agreement
from ragtide.tasks.ingest import ingest


def calibrate(suite: Suite, limit: int | None = None, fresh: bool = False) -> dict[str, Any]:
    """Score the suite's dataset on its one metric, and return the agreement with people's labels.

    The result is stored as a run, so no judgment is paid for twice.
    """
    as_labelled = {
        "name": f"calibrate:{suite.dataset.stem}",
        "retriever": None,
        "generator": None,
        "gate": None,
        "dask": None,
        "sample": Sample(size="all", by=[], seed=suite.sample.seed),
        "dimensions": {name: found for name, found in suite.dimensions.items() if name in suite.metrics},
    }
    request = RunRequest(
        suite.model_copy(update=as_labelled), None, Trigger("calibrate"), limit, fresh, trial=True
    )
    with open_run(request) as run:
        dataset, labels = labelled(run, ingest(run, ["label"]))
        summary = conclude(run, *measure(run, dataset, Earlier()), Earlier())
        return measure_agreement(run, summary, labels)
