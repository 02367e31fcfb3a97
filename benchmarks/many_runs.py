"""Commands on a store with a long history.

Without arguments, this prints the figures. With STORE COUNT, it fills a store with copies of its one run.
"""

import os
import shutil
import sys
from collections.abc import Callable, Collection
from datetime import timedelta
from pathlib import Path
from statistics import mean, median

import pyarrow as pa
import pyarrow.parquet as pq
from measure import RAGTIDE, Bench, Measured, bench
from workload import METRICS, items, write

from ragtide.history.packs import PACKED
from ragtide.history.store import Store
from ragtide.records import digest

_READING = (["runs"], ["trend"], ["show"], ["compare", "000000000001", "latest"], ["sql", "from trends"])


def fill(store: Path, count: int, tables: Collection[str] = PACKED) -> None:
    """Copy these tables of the store's one run, an hour apart. Each copy has judge calls of its own."""
    files = {name: path for name in tables for path in (store / "v1" / name).glob("*.parquet")}
    for name, path in files.items():
        table = pq.read_table(path)
        rows = table.to_pylist()
        for number in range(1, count):
            run_id = f"{number:012x}"
            copies = [row | {"run_id": run_id} for row in rows]
            for row in copies:
                if name == "calls":
                    row["key"] = digest(row["key"], number)
                if name == "runs":
                    row["started_at"] -= timedelta(hours=number)
                    row["finished_at"] -= timedelta(hours=number)
                    row["files"] = [f"{own}/{run_id}.00000000.parquet" for own in files if own != "runs"]
            stem = run_id if name == "runs" else f"{run_id}.00000000"
            pq.write_table(pa.Table.from_pylist(copies, table.schema), path.with_stem(stem))


def cpu(measure: Callable[[], Measured]) -> float:
    return median(measure().cpu for _ in range(3))


def figures(on: Bench) -> None:
    dataset = write(on.folder / "small.jsonl", items(10))

    def run(store: str, metrics: list[str]) -> Measured:
        return on.ragtide(dataset, metrics, "--direct", store=store, delay=0)

    def read(store: str, command: list[str]) -> float:
        return cpu(lambda: on.measure(RAGTIDE, *command, "--store", store))

    print("| CPU seconds | 100 runs | 1,000 runs | Ratio |\n|---|---|---|---|")

    def show(work: str, few: float, many: float) -> None:
        print(f"| {work} | {few:.2f} | {many:.2f} | {many / few:.2f} |", flush=True)

    run("100", list(METRICS))
    shutil.copytree(on.folder / "100", on.folder / "1000", copy_function=os.link)
    stores = ("100", "1000")
    for store in stores:
        fill(on.folder / store, int(store), ("runs", *Store.per_run))
    show("The first `run`, which packs every run", *(run(store, list(METRICS)).cpu for store in stores))
    for work, metrics in (("`run` with a judge", list(METRICS)), ("`run` without", ["rouge_l"])):
        # The stores take turns, so that a busy moment slows both. One run in ten writes a pack.
        pairs = [[run(store, metrics).cpu for store in stores] for _ in range(10)]
        show(work, *map(mean, zip(*pairs, strict=True)))
    for command in _READING:
        show(f"`{command[0]}`", *(read(store, command) for store in stores))


if __name__ == "__main__":
    if sys.argv[1:]:
        fill(Path(sys.argv[1]), int(sys.argv[2]))
    else:
        with bench() as on:
            figures(on)
