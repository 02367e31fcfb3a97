"""Whole processes, timed against one stand-in judge."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter
from typing import NamedTuple
from urllib.request import urlopen

HERE = Path(__file__).parent
RAGTIDE = Path(sys.executable).with_name("ragtide")
_QUIET = {"RAGAS_DO_NOT_TRACK": "true", "DO_NOT_TRACK": "1", "AWS_EC2_METADATA_DISABLED": "true"}


class Measured(NamedTuple):
    wall: float
    cpu: float
    gigabytes: float
    calls: int
    characters: int
    """In the messages."""
    schema: int
    """Characters of the reply schemas that were sent beside the messages."""
    output: str


class Bench:
    def __init__(self, folder: Path, url: str) -> None:
        self.folder, self.url = folder, url

    def measure(self, *command: object) -> Measured:
        environment = {
            k: v for k, v in os.environ.items() if not k.startswith(("PREFECT_", "OPENAI_", "RAGTIDE_"))
        }
        environment |= _QUIET | {"PREFECT_HOME": str(self.folder / "prefect")}
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            start = perf_counter()
            process = subprocess.Popen(
                list(map(str, command)), stdout=output, stderr=errors, env=environment, cwd=self.folder
            )
            _, status, usage = os.wait4(process.pid, 0)
            wall, process.returncode = perf_counter() - start, status
            output.seek(0)
            errors.seek(0)
            if status:
                raise RuntimeError(f"{command} failed:\n{errors.read()[-3000:]}")
            with urlopen(f"{self.url}/counts") as response:
                counts = json.load(response)
            # Linux gives the peak in kibibytes.
            return Measured(
                wall,
                usage.ru_utime + usage.ru_stime,
                usage.ru_maxrss * 1024 / 1e9,
                **counts,
                output=output.read(),
            )

    def ragtide(
        self, dataset: Path, metrics: Sequence[str], *options: str, store: str | None = None, delay: int = 200
    ) -> Measured:
        """In a new store, unless one is named."""
        judge = ["--judge", "openai/stand-in", "--set", f"judge.base_url={self.url}/{delay}"]
        with tempfile.TemporaryDirectory(dir=self.folder) as new:
            found = self.measure(
                RAGTIDE,
                "run",
                dataset,
                "--metric",
                ",".join(metrics),
                *judge,
                "--store",
                store or new,
                "--json",
                *options,
            )
        summary = json.loads(found.output)
        if any(metric["scored"] != summary["items"] for metric in summary["metrics"].values()):
            raise RuntimeError(f"ragtide lost scores: {summary['metrics']}")
        return found


def median(measure: Callable[[], Measured]) -> Measured:
    """Of three, by wall time."""
    return sorted(measure() for _ in range(3))[1]


@contextmanager
def bench() -> Iterator[Bench]:
    with (
        tempfile.TemporaryDirectory(prefix="ragtide-bench-") as folder,
        subprocess.Popen([sys.executable, HERE / "stand_in.py"], stdout=subprocess.PIPE, text=True) as judge,
    ):
        try:
            yield Bench(Path(folder), judge.stdout.readline().strip() if judge.stdout else "")
        finally:
            judge.terminate()
