"""The arguments of `ragtide rescore`, as a request for a run."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ragtide.errors import BadInput
from ragtide.history.originals import original_of
from ragtide.history.store import Store
from ragtide.records import Row
from ragtide.run.request import RunRequest
from ragtide.suite.continuous import USAGE_LIMITS
from ragtide.suite.loading import find_store, is_suite_file, load_suite
from ragtide.suite.suite import Suite


def rescoring_request(
    run_name: str, file: Path | None, settings: Mapping[str, Any], store: str | None, **options: Any
) -> tuple[RunRequest, Row]:
    """Return the request, and the `runs` row of the run whose answers are to be scored."""
    if file and not is_suite_file(file):
        raise BadInput(f"--suite {file}: expected a suite file, ending in .toml.")
    opened = Store(load_suite(file, settings, store).store if file else find_store(store))
    original = original_of(opened, opened.find_run(run_name))
    if not file and original["suite_file"] and not (file := Path(original["suite_file"])).is_file():
        raise BadInput(f"{file}, the suite of run {original['run_id']}, is gone. Name another with --suite.")
    # A run of a dataset had no suite file, so its own metrics are the default. The dataset is not read.
    own = {} if file else {"metrics": json.loads(original["settings"])["metrics"]}
    suite = load_suite(file or Path("rows"), {**own, **settings, "name": original["suite"]}, str(opened.root))
    return RunRequest(_for_scoring(suite), file, rescore=original["run_id"], **options), original


def _for_scoring(suite: Suite) -> Suite:
    """Leave out the system, which is not called, with the limits on its latency and cost."""
    gate = suite.gate
    if gate:
        limits = {name: most for name, most in gate.max.items() if name not in USAGE_LIMITS}
        gate = gate.model_copy(update={"max": limits})
    return suite.model_copy(update={"retriever": None, "generator": None, "documents": None, "gate": gate})
