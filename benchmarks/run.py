"""Prints each figure beside its target, as Markdown. Name some parts to run only those.

`peers` installs ragas, unless RAGAS_PYTHON names the Python of an environment that has it.
"""

import os
import sys
from collections.abc import Iterator

from measure import HERE, RAGTIDE, Bench, bench, median
from workload import METRICS, items, short_items, write

Rows = Iterator[tuple[str, str, str, bool]]
"""The work, the result, the target, and whether it is met."""
RAGAS = ["ragas==0.4.3", "langchain-community<0.4.2", "openai[aiohttp]"]
ALL = ("--direct", "--set", "sample.size=all")


def _install_ragas(on: Bench) -> str:
    on.measure("uv", "venv", "--python", sys.executable, "ragas")
    on.measure("uv", "pip", "install", "--compile-bytecode", "--python", "ragas", *RAGAS)
    return str(on.folder / "ragas/bin/python")


def small(on: Bench) -> Rows:
    dataset = write(on.folder / "tiny.jsonl", items(10))
    direct = median(lambda: on.ragtide(dataset, ["rouge_l"], "--direct"))
    served = median(lambda: on.ragtide(dataset, ["rouge_l"]))
    for work, run, seconds in (("", direct, 1.5), (", on the temporary Prefect server", served, 5)):
        result = f"{run.wall:.2f} s; {run.cpu:.2f} s of CPU"
        yield f"10 items with `rouge_l`{work}", result, f"{seconds} s", run.wall <= seconds


def peers(on: Bench) -> Rows:
    dataset, url = write(on.folder / "small.jsonl", items(300)), f"{on.url}/200"
    python = os.environ.get("RAGAS_PYTHON") or _install_ragas(on)
    ragas = median(lambda: on.measure(python, HERE / "peer_ragas.py", dataset, url))
    bare = median(lambda: on.measure(sys.executable, HERE / "peer_bare.py", dataset, url))
    direct = median(lambda: on.ragtide(dataset, METRICS, "--direct"))
    served = median(lambda: on.ragtide(dataset, METRICS))
    against = f"of ragas's {ragas.wall:.1f} s"
    ratio = direct.wall / ragas.wall
    yield (
        "300 items",
        f"{direct.wall:.1f} s, {ratio:.2f} {against}; bare loop {bare.wall:.1f} s",
        "0.35",
        ratio <= 0.35,
    )
    ratio = served.wall / ragas.wall
    yield (
        "300 items, on the temporary Prefect server",
        f"{served.wall:.1f} s, {ratio:.2f} {against}",
        "0.55",
        ratio <= 0.55,
    )
    ours, theirs = (
        f"{run.calls / 300:g} calls, {run.characters / 300:,.0f} characters" for run in (direct, ragas)
    )
    schema = f"and {direct.schema / 300:,.0f} of reply schema"
    met = direct.calls <= 1500
    yield "Cost per item", f"{ours} in messages {schema}; ragas {theirs} in all", "5 calls", met


def rate(on: Bench) -> Rows:
    dataset = write(on.folder / "medium.jsonl", items(3000))
    bare = on.measure(sys.executable, HERE / "peer_bare.py", dataset, f"{on.url}/200")
    first = on.ragtide(dataset, METRICS, *ALL, store="kept")
    share, cpu = bare.wall / first.wall, 1000 * first.cpu / first.calls
    result = f"{first.wall:.1f} s, {share:.0%} of the bare loop's rate; {cpu:.2f} ms of CPU a request"
    yield "3,000 items", result, "90%, 1.5 ms", share >= 0.9 and cpu <= 1.5
    again = on.ragtide(dataset, METRICS, *ALL, store="kept")
    yield (
        "The same again",
        f"{again.calls} calls, {again.wall:.1f} s",
        "none, 10 s",
        not again.calls and again.wall < 10,
    )
    write(
        dataset,
        (row | {"answer": row["answer"] + " More." * (n % 20 == 0)} for n, row in enumerate(items(3000))),
    )
    calls = on.ragtide(dataset, METRICS, *ALL, store="kept").calls
    yield (
        "150 of their answers changed",
        f"{calls} calls",
        "450: the three metrics that read them",
        calls == 450,
    )


def rouge(on: Bench) -> Rows:
    ours, theirs, gap = map(float, on.measure(sys.executable, HERE / "rouge.py").output.split())
    result = f"{ours:.2f} s, {theirs / ours:.0f} times rouge-score's speed; largest difference {gap:.0e}"
    yield "`rouge_l` on 5,000 pairs of 150 words", result, "20 times", theirs / ours >= 20 and gap < 1e-12


def large(on: Bench) -> Rows:
    metrics, path = ["faithfulness", "rouge_l", "token_f1"], on.folder / "large.jsonl"
    tenth = on.ragtide(write(path, items(10_000, 240)), metrics, *ALL, delay=0)
    whole = on.ragtide(write(path, items(100_000, 240)), metrics, *ALL, store="large", delay=0)
    ratio = whole.wall / tenth.wall
    result = f"{whole.gigabytes:.2f} GB; {whole.wall:.0f} s, {ratio:.1f} times the time of 10,000"
    yield "100,000 items of 9 kB", result, "1 GB, 11 times", whole.gigabytes < 1 and ratio <= 11
    again = on.ragtide(path, metrics, *ALL, store="large", delay=0)
    yield (
        "The same again, compared with that run",
        f"{again.gigabytes:.2f} GB; {again.wall:.0f} s",
        "1 GB",
        again.gigabytes < 1,
    )


def export(on: Bench) -> Rows:
    on.ragtide(write(on.folder / "large.jsonl", items(100_000, 240)), ["rouge_l"], *ALL, store="exported")
    for name in ("out.parquet", "out.csv", "out.jsonl", "out.xlsx"):
        run = on.measure(RAGTIDE, "export", "--store", "exported", "-o", name)
        (on.folder / name).unlink()
        result = f"{run.gigabytes:.2f} GB; {run.wall:.0f} s"
        yield f"Exporting 100,000 items of 9 kB to `{name}`", result, "1 GB", run.gigabytes < 1


def sample(on: Bench) -> Rows:
    lines = write(on.folder / "large.jsonl", short_items(1_000_000))
    on.measure(sys.executable, HERE / "convert.py", lines)
    for suffix, seconds in ((".csv", 8), (".parquet", 8), (".jsonl", 15)):
        run = on.ragtide(lines.with_suffix(suffix), ["rouge_l"], "--direct")
        result, met = f"{run.wall:.1f} s, {run.gigabytes:.2f} GB", run.wall < seconds and run.gigabytes < 1
        yield f"A sample of 1,000 from 1,000,000 rows of `{suffix}`", result, f"{seconds} s, 1 GB", met


def reading(on: Bench) -> Rows:
    on.ragtide(write(on.folder / "small.jsonl", items(60)), METRICS, "--direct", store="many")
    on.measure(sys.executable, HERE / "many_runs.py", "many", 10_000)
    on.measure(RAGTIDE, "compact", "--store", "many")
    wall = median(lambda: on.measure(RAGTIDE, "trend", "--store", "many")).wall
    yield "`trend` over 10,000 runs, compacted", f"{wall:.2f} s", "2 s", wall < 2
    wall = median(lambda: on.measure(RAGTIDE, "--help")).wall
    yield "`--help`", f"{wall:.2f} s", "0.5 s", wall < 0.5


if __name__ == "__main__":
    parts = {part.__name__: part for part in (small, peers, rate, rouge, large, export, sample, reading)}
    if unknown := set(sys.argv[1:]) - parts.keys():
        sys.exit(f"There is no part {min(unknown)}. Choose from: {', '.join(parts)}.")
    print("| Work | Result | Target | Met |\n|---|---|---|---|")
    with bench() as on:
        for name in sys.argv[1:] or parts:
            for work, result, target, met in parts[name](on):
                print(f"| {work} | {result} | {target} | {'yes' if met else '**no**'} |", flush=True)
