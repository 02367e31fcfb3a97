"""Fill a store with copies of its one run's small tables, an hour apart. Takes STORE COUNT."""

import sys
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ragtide.history.store import PACKED


def main(store: str, count: str) -> None:
    for name in PACKED:
        (path,) = Path(store, "v1", name).iterdir()
        table = pq.read_table(path)
        rows = table.to_pylist()
        for number in range(1, int(count)):
            own: dict[str, object] = {"run_id": (run_id := f"{number:012x}")}
            if name == "runs":
                own |= {
                    time: rows[0][time] - timedelta(hours=number) for time in ("started_at", "finished_at")
                }
                own["files"] = [f"{other}/{run_id}.parquet" for other in PACKED if other != "runs"]
            copy = pa.Table.from_pylist([row | own for row in rows], table.schema)
            pq.write_table(copy, path.with_name(f"{run_id}.parquet"))


if __name__ == "__main__":
    main(*sys.argv[1:])
