"""Which judge scored each metric, and what is known of its agreement with people."""

import tomllib
from importlib.resources import files

from ragtide.history.store import Store, rows
from ragtide.language.translation import stored
from ragtide.records import Row, Signature

PUBLISHED = tomllib.loads((files("ragtide.report") / "agreement.toml").read_text("utf-8"))
"""Holds the figures of docs/agreement.md, by judge and metric."""
_DESCRIBED = (
    stored("model-written, model-labelled answers, cross-validated"),
    stored("{dataset} (English), cross-validated"),
    stored("{dataset} (Chinese), cross-validated"),
)
"""These are the messages by which a page translates the names of the published datasets."""
_CALIBRATED = """
select * from calibrations where balanced_accuracy is not null
qualify row_number() over (partition by signature, dataset order by scored desc, run_id) = 1 order by dataset
"""


def judges(store: Store, run_id: str, metrics: dict[str, Row], audits: dict[str, Row]) -> list[Row]:
    """Return each judged metric's `judge`, and each `measured` balanced accuracy with where it comes from."""
    with store.connect(["calibrations"], runs=[run_id]) as connection:
        calibrated = rows(connection, _CALIBRATED)
    found = []
    for name, metric in metrics.items():
        if not (judge := Signature.parse(metric["signature"]).judge_model):
            continue
        measured = [row for row in calibrated if row["signature"] == metric["signature"]]
        audit = audits.get(name, {}).get("agreement")
        if audit and (own := audit["balanced_accuracy"])["value"] is not None:
            here = {
                "dataset": stored("this run's audit"),
                "scored": audit["labels"],
                "balanced_accuracy": own["value"],
            }
            measured.insert(0, own | here)
        measured += PUBLISHED.get(judge, {}).get(name, [])
        found.append({"metric": name, "judge": judge, "measured": measured})
    return found
