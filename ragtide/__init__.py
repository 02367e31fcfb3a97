"""Evaluate RAG systems.

`evaluate` is the Prefect flow, `metric` and `Score` make a metric of your own, and `open_history` opens a
store in DuckDB.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ragtide.flows import evaluate as _flow
    from ragtide.history.views import open_history
    from ragtide.metrics.functions import metric
    from ragtide.records import Score
    from ragtide.report.result import Result
    from ragtide.serving.server import FlowWithServer

    evaluate = FlowWithServer(_flow.evaluate)

__all__ = ["Result", "Score", "evaluate", "metric", "open_history"]
_MODULES = {
    "Result": "report.result",
    "Score": "records",
    "evaluate": "flows.evaluate",
    "metric": "metrics.functions",
    "open_history": "history.views",
}

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}
# Set here because Prefect reads them, and starts its analytics, as it is imported.
for _name, _value in NO_TELEMETRY.items():
    os.environ.setdefault(_name, _value)


def __getattr__(name: str) -> Any:
    # Imported on use: Prefect takes seconds to load, and reading the history does not need it.
    if name not in _MODULES:
        raise AttributeError(f"module 'ragtide' has no attribute {name!r}")
    found = getattr(import_module(f"ragtide.{_MODULES[name]}"), name)
    if name == "evaluate":
        found = import_module("ragtide.serving.server").FlowWithServer(found)
    return globals().setdefault(name, found)
