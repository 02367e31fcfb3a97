"""Evaluate RAG systems: `evaluate` is the Prefect flow, and `open_history` opens a store in DuckDB."""

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ragtide.flows.evaluate import evaluate
    from ragtide.history.views import open_history

__all__ = ["evaluate", "open_history"]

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
    if name == "evaluate":
        from ragtide.flows.evaluate import evaluate

        return evaluate
    if name == "open_history":
        from ragtide.history.views import open_history

        return open_history
    raise AttributeError(f"module 'ragtide' has no attribute {name!r}")
