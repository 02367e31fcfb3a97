"""Each metric over time."""

from itertools import groupby
from typing import Any

from ragtide.errors import BadInput, nearest
from ragtide.history.digest import PAIRED
from ragtide.history.store import Store, rows
from ragtide.history.views import connect
from ragtide.report.terminal import interval_cells, print_table, say

_TREND = f"""
select suite, metric, slice, run_id, started_at, mean, low, high, scored, verdict, trigger, kb_version,
    note, signature, rescore_of,
    if(rescore_of is not null, ['rescored'], list_filter([
        if(trigger = 'sync' or kb_state != lag(kb_state) over series, 'sync', null),
        if(dataset_hash != lag(dataset_hash) over series and {PAIRED}, 'dataset changed', null),
        if(signature != lag(signature) over series, 'judge or metric changed', null),
        if(kb_changed, 'changed during the run', null),
        if(pending > 0 and scored > 0, 'partly labelled', null),
        if(trial, 'trial', null)
    ], lambda mark: mark is not null)) as marks
from estimates join runs using (run_id)
where slice in ($1, 'stratum=' || $1) and suite = coalesce($2, suite) and metric = coalesce($3, metric)
    and (trigger != 'calibrate' or suite = $2) and started_at <= coalesce($5::timestamptz, started_at)
window series as (partition by suite, metric, trigger = 'import', rescore_of is null order by started_at)
qualify row_number() over (partition by suite, metric, trigger = 'import' order by started_at desc) <= $4
order by suite, metric, trigger = 'import', started_at, rescored_at nulls first
"""
_WIDTH = 20


def trend(
    store: Store, metric: str | None, suite: str | None, slice_: str, last: int, until: str | None = None
) -> list[dict[str, Any]]:
    with connect(store, ["estimates"]) as connection:
        found = rows(connection, _TREND, slice_, suite, metric, last, until)
        for column, wanted in (("suite", suite), ("metric", metric), ("slice", slice_)) if not found else ():
            query = f"select distinct {column} as name from estimates join runs using (run_id)"
            query += " where suite = coalesce($1, suite)"
            known = {
                row["name"].removeprefix("stratum=")
                for row in rows(connection, query, None if column == "suite" else suite)
            }
            if known and wanted and wanted.removeprefix("stratum=") not in known:
                raise BadInput(f'No run has the {column} "{wanted}". {nearest(wanted, known)}')
    return found


def print_trend(points: list[dict[str, Any]]) -> None:
    if not points:
        say("No runs yet.")
    for (suite, metric, imported), series in groupby(
        points, lambda p: (p["suite"], p["metric"], p["trigger"] == "import")
    ):
        say(f"\n{suite}: {metric}{' (imported from Bedrock)' * imported}", "bold")
        cells = (
            [
                f"{p['started_at']:%Y-%m-%d %H:%M}",
                p["run_id"][:8],
                *interval_cells(p),
                _bar(p),
                "; ".join(filter(None, [*p["marks"], p["note"]])),
            ]
            for p in series
        )
        print_table(["started (UTC)", "run", "mean", "95% interval", f"0{'1':>{_WIDTH}}", ""], cells, left=6)


def _bar(point: dict[str, Any]) -> str:
    if point["mean"] is None:
        return ""
    low, mean, high = (
        round((point["mean"] if point[key] is None else point[key]) * _WIDTH)
        for key in ("low", "mean", "high")
    )
    return "".join("●" if at == mean else "─" if low <= at <= high else "·" for at in range(_WIDTH + 1))
