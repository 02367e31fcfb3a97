"""Runs over a large folder, and the watcher of it, in CPU seconds. Takes [COUNT] [CORPUS.jsonl].

The text is that of Python's `pydoc_data`, or of a corpus with a `text` on each line.
"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from pydoc_data.topics import topics

from ragtide.serving.watcher import Watcher
from ragtide.suite.loading import load_suite
from ragtide.systems.kb_state import observe

QUESTIONS, CHANGED, WATCHED_SECONDS = 300, 50, 100
SUITE = """
dataset = "questions.jsonl"
metrics = ["recall@5", "mrr"]
[retriever]
kind = "folder"
path = "docs"
"""


def sentences(corpus: str | None) -> list[str]:
    texts = list(topics.values())
    if corpus:
        texts = [json.loads(line)["text"] for line in Path(corpus).read_text("utf-8").splitlines()]
    found = (" ".join(one.split()) for text in texts for one in re.split(r"(?<=。)|(?<=\.)\s", text))
    return sorted({one for one in found if 20 <= len(one) <= 400})


def write_document(folder: Path, number: int, pool: list[str], chance: random.Random) -> dict[str, object]:
    """Write four paragraphs of four random sentences, and return a question about them."""
    paragraphs = [chance.sample(pool, 4) for _ in range(4)]
    source = f"{number // 500}/{number}.md"
    (path := folder / "docs" / source).parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n\n".join([f"# {number}", *map(" ".join, paragraphs)]), "utf-8")
    return {"question": f"{paragraphs[0][0][:60]} {paragraphs[0][1][:60]}", "gold_ids": [source]}


def run(folder: Path, label: str) -> None:
    command = [str(Path(sys.executable).with_name("ragtide")), "run", "ragtide.toml", "--direct", "--json"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read() if process.stdout else ""
        _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise RuntimeError(f"The run failed:\n{output}")
    cpu, mrr = usage.ru_utime + usage.ru_stime, json.loads(output)["metrics"]["mrr"]["mean"]
    print(f"{label}: {cpu:.1f} CPU s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB, mrr {mrr:.6f}", flush=True)


def watch(folder: Path) -> None:
    """Time the watcher of `serve` on a folder that stands still, so that it needs no server."""
    suite, stop = load_suite(folder / "ragtide.toml"), threading.Event()
    state = observe(suite)
    watcher = Watcher(suite, "docs", state.version if state else "")
    thread = threading.Thread(target=watcher.watch, args=(None, stop))
    thread.start()
    time.sleep(10)
    start = time.process_time()
    time.sleep(WATCHED_SECONDS)
    share = (time.process_time() - start) / WATCHED_SECONDS
    stop.set()
    thread.join()
    start = time.process_time()
    observe(suite)
    print(f"Watching: {share:.1%} of a core, {time.process_time() - start:.2f} CPU s a look")


def megabytes(folder: Path) -> str:
    return f"{sum(path.stat().st_size for path in folder.rglob('*') if path.is_file()) / 1e6:.0f} MB"


def main(count: str = "50000", corpus: str | None = None) -> None:
    pool, chance = sentences(corpus), random.Random(0)
    with tempfile.TemporaryDirectory(prefix="ragtide-bench-") as name:
        folder = Path(name)
        questions = [write_document(folder, number, pool, chance) for number in range(int(count))]
        (folder / "questions.jsonl").write_text(
            "\n".join(map(json.dumps, chance.sample(questions, QUESTIONS)))
        )
        (folder / "ragtide.toml").write_text(SUITE)
        run(folder, "First run")
        run(folder, "Nothing changed")
        for number in chance.sample(range(int(count)), CHANGED):
            write_document(folder, number, pool, chance)
        run(folder, f"{CHANGED} changed")
        print(
            f"Documents: {megabytes(folder / 'docs')}, cache: {megabytes(folder / '.ragtide/work')}",
            flush=True,
        )
        watch(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
