"""Commands and pages on a store with a long history.

Without arguments, this prints the figures, and with `pages` only those of `ragtide ui`.
With STORE COUNT, it fills a store with copies of its one run.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Collection
from datetime import timedelta
from pathlib import Path
from statistics import mean, median
from time import perf_counter
from urllib.request import urlopen

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from measure import RAGTIDE, Bench, Measured, bench
from workload import METRICS, items, write

from ragtide.history.packs import PACKED
from ragtide.history.store import Store
from ragtide.records import digest

_READING = (["runs"], ["trend"], ["show"], ["compare", "000000000001", "latest"], ["sql", "from trends"])
_PAGES = (
    *("/", "/?skip=950", "/trends", "/sweeps", "/questions", "/questions/repairs?suite=small", "/dimensions"),
    *("/new", "/runs/{run}", "/compare?old=000000000001&new={run}", "/runs/{run}/manage", "/review/{run}"),
)
_SUITE = """
name = "small"
dataset = "asked.jsonl"
metrics = ["evidence_recall@1"]
retriever.path = "documents.jsonl"
"""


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


def pages(on: Bench) -> None:
    """Print how long each page takes with 1,000 runs: the first time, and then the median of three."""
    dataset = write(on.folder / "small.jsonl", items(10))
    on.ragtide(dataset, list(METRICS), "--direct", store="site", delay=0)
    fill(on.folder / "site", 1000, ("runs", *Store.per_run))
    run = json.loads(on.ragtide(dataset, list(METRICS), "--direct", store="site", delay=0).output)["run_id"]
    facts = [f"Room {n} has {n + 10} seats." for n in range(100)]
    write(on.folder / "documents.jsonl", [{"id": n, "text": fact} for n, fact in enumerate(facts)])
    asked = [{"question": f"How many seats has room {n}?", "evidence": fact} for n, fact in enumerate(facts)]
    write(on.folder / "asked.jsonl", asked)
    (on.folder / "ragtide.toml").write_text(_SUITE)
    command = [str(RAGTIDE), "ui", "--store", "site", "--port", "0", "--no-open"]
    with subprocess.Popen(command, cwd=on.folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            (address,) = re.findall(r"http://[\d.:]+", server.stdout.readline() if server.stdout else "")
            print("| Page | First, CPU seconds | Later, CPU seconds | Later, seconds |\n|---|---|---|---|")
            for path in _PAGES:
                first, *later = (_visit(server.pid, address + path.format(run=run)) for _ in range(4))
                spent, waited = map(median, zip(*later, strict=True))
                print(f"| `{path}` | {first[0]:.2f} | {spent:.2f} | {waited:.2f} |", flush=True)
        finally:
            server.terminate()


def _visit(pid: int, address: str) -> tuple[float, float]:
    """Return the server's CPU seconds for a page, and the seconds until it had arrived."""
    server = psutil.Process(pid)
    before, start = sum(server.cpu_times()[:2]), perf_counter()
    with urlopen(address) as response:
        response.read()
    return sum(server.cpu_times()[:2]) - before, perf_counter() - start


if __name__ == "__main__":
    if sys.argv[2:]:
        fill(Path(sys.argv[1]), int(sys.argv[2]))
    else:
        with bench() as on:
            if sys.argv[1:] != ["pages"]:
                figures(on)
            pages(on)
