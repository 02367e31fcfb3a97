"""`init --docs`: a suite for the user's own documents."""

import os
import shlex
from pathlib import Path

import tomli_w

from ragtide.datasets.documents.listing import Listing
from ragtide.datasets.documents.reading import KINDS, kind_of
from ragtide.errors import BadInput, printable
from ragtide.files import resolve_path, write_bytes

_SUITE = """\
# Paths are relative to this file. Runs are stored in .ragtide beside it.
{name}
dataset = "questions.jsonl"
metrics = ["recall@5", "evidence_recall@5", "mrr", "correctness", "faithfulness"]

[retriever]
kind = "folder"
{path}
search = "keyword"      # or "semantic", "hybrid"
top_k = 5

[generator]
model = "extractive"    # quotes the passages; or "openai/NAME"

[judge]
model = "local"         # runs on this machine; or "openai/NAME"
# base_url = "http://127.0.0.1:8000/v1"   # any OpenAI-compatible server
# api_key_env = "OPENAI_API_KEY"
"""


def init_for_documents(folder: Path, docs: str) -> None:
    suite, root = folder / "ragtide.toml", resolve_path(docs)
    if suite.exists():
        raise BadInput(f"{suite} already exists. Name a new folder: ragtide init FOLDER --docs DOCS")
    if not any(kind_of(source) in KINDS for source in Listing(root, ()).files):
        raise BadInput(
            f"{docs}: no document is there. Name a folder of files ending in {', '.join(sorted(KINDS))}."
        )
    is_relative = isinstance(root, Path) and not Path(docs).expanduser().is_absolute()
    path = Path(os.path.relpath(str(root), folder.resolve())).as_posix() if is_relative else str(root)
    values = {"name": root.stem or "documents", "path": path}
    lines = {key: tomli_w.dumps({key: value}).strip() for key, value in values.items()}
    write_bytes(suite, _SUITE.format(**lines).encode())
    named = printable(shlex.quote(str(suite)))
    print(f"Wrote {named}.")
    if not (folder / "questions.jsonl").exists():
        print(f"Write its questions with: ragtide questions write {named} --model openai/NAME")
    print(f"Run it with: ragtide run {named}")
