"""A sweep beside a loop over its whole grid, each from an empty store.

    python benchmarks/sweep.py FOLDER

The folder holds `corpus.jsonl` and `questions.jsonl`, with gold ids.
"""

import itertools
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

GRID = {
    "retriever.chunk_size": [100, 300, 1000],
    "retriever.top_k": [1, 3, 5],
    "retriever.search": ["keyword", "semantic", "hybrid"],
}


def ragtide(*arguments: object) -> str:
    return subprocess.run(
        ["ragtide", *map(str, arguments), "--direct"], capture_output=True, text=True
    ).stdout


def main(data: Path, folder: Path) -> None:
    suite = folder / "ragtide.toml"
    questions, corpus = (json.dumps(str(data / f"{name}.jsonl")) for name in ("questions", "corpus"))
    present = 'chunk_size = 300\nsearch = "semantic"'
    suite.write_text(f'dataset = {questions}\nmetrics = ["mrr"]\n[retriever]\npath = {corpus}\n{present}\n')
    start = time.perf_counter()
    varied = (f"--vary={key}={','.join(map(str, values))}" for key, values in GRID.items())
    print(ragtide("sweep", suite, *varied, "--store", folder / "swept"))
    print(f"The sweep took {time.perf_counter() - start:.0f} s.", flush=True)
    start, means = time.perf_counter(), {}
    for values in itertools.product(*GRID.values()):
        settings = (f"--set={key}={value}" for key, value in zip(GRID, values, strict=True))
        summary = json.loads(ragtide("run", suite, *settings, "--store", folder / "looped", "--json"))
        means[values] = summary["metrics"]["mrr"]["mean"]
    for values in sorted(means, key=means.get, reverse=True):
        print(f"{means[values]:.3f}", *values)
    print(f"The whole grid took {time.perf_counter() - start:.0f} s.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]).resolve(), Path(temporary))
