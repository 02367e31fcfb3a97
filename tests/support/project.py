import io
import json
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from unittest.mock import patch

import pyarrow.parquet as pq
import pytest

import ragtide
from ragtide.cli.main import main
from ragtide.files import resolve_path
from ragtide.history.schemas import TABLES
from ragtide.history.store import Store, rows
from ragtide.history.views import connect


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{toml(key)} = {toml(entry)}" for key, entry in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return json.dumps(value, ensure_ascii=False)


def holds(content, text):
    if content.startswith(b"PAR1") and content.endswith(b"PAR1"):
        content += str(pq.read_table(io.BytesIO(content)).to_pylist()).encode()
    return text.encode() in content


def _run_command(arguments, before, environment, folder, output):
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    for stream in (1, 2):
        os.dup2(os.open(output, os.O_WRONLY | os.O_APPEND), stream)
    sys.argv = ["ragtide", *map(str, arguments)]
    exec(before, {})
    main()


class Project:
    """A folder with a suite, as a user has it."""

    def __init__(self, folder):
        self.folder = folder
        self.suite = folder / "ragtide.toml"
        self.store = folder / ".ragtide"

    def file(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, list):
            content = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in content)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def write(self, dataset, metrics, **sections):
        self.file("questions.jsonl", dataset)
        suite = {"name": "test", "dataset": "questions.jsonl", "metrics": metrics, **sections}
        self.file("ragtide.toml", "".join(f"{key} = {toml(value)}\n" for key, value in suite.items()))
        return self

    def run(self, settings=None, **options):
        """The flow in this process, without a server."""
        return ragtide.evaluate.fn(self.suite, settings, **options)

    def sql(self, query):
        named = set(re.findall(r"\w+", query)) & TABLES.keys()
        with (
            ragtide.open_history(self.store)
            if "trends" in query
            else connect(Store(resolve_path(self.store)), named) as connection
        ):
            return rows(connection, query)

    def scores(self, metric, column="value"):
        latest = "(select arg_max(run_id, finished_at) from runs)"
        found = self.sql(f"from scores where metric = '{metric}' and run_id = {latest}")
        return {row["item_id"]: row[column] for row in found}

    def results(self):
        """The latest run's answers and scores."""
        return self.sql(
            "select item_id, metric, text, value, scores.status, reason from scores left join answers "
            "using (run_id, item_id) where run_id = (select arg_max(run_id, finished_at) from runs) "
            "order by all"
        )

    def holding(self, text, *folders):
        """The files of the store, or of these folders, whose bytes or parquet values hold the text."""
        files = [path for folder in folders or [self.store] for path in folder.rglob("*") if path.is_file()]
        return [path for path in files if holds(path.read_bytes(), text)]

    def start(self, *arguments, env=None, stderr=subprocess.PIPE, before=""):
        """`before` is Python for the process to run first."""
        return subprocess.Popen(
            [
                sys.executable,
                "-c",
                f"{before}\nfrom ragtide.cli.main import main; main()",
                *map(str, arguments),
            ],
            cwd=self.folder,
            env=os.environ | (env or {}),
            stdout=subprocess.PIPE,
            stderr=stderr,
            encoding="utf-8",
        )

    def forked(self, *arguments, status=0, before=""):
        """Run a `--direct` command in a process of its own, forked from one that has done the imports."""
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([__name__, "ragtide.flows.evaluate", "pandas"])
        with tempfile.NamedTemporaryFile("r", encoding="utf-8") as output:
            process = context.Process(
                target=_run_command,
                args=(arguments, before, dict(os.environ), self.folder, output.name),
                daemon=True,
            )
            process.start()
            process.join(400)
            said = output.read()
        assert process.exitcode == status, said
        assert "Traceback" not in said

    def cli(self, *arguments, status=0, env=None, own_process=False, before=""):
        """Standard output, or standard error where the command is to fail."""
        if own_process or before:
            process = self.start(*arguments, env=env, before=before)
            output, self.stderr = process.communicate(timeout=400)
            code = process.returncode
        else:
            with (
                patch.object(sys, "argv", ["ragtide", *map(str, arguments)]),
                patch.dict(os.environ, env or {}),
                redirect_stdout(io.StringIO()) as stdout,
                redirect_stderr(io.StringIO()) as stderr,
                pytest.raises(SystemExit) as exit_,
            ):
                main()
            output, self.stderr, code = stdout.getvalue(), stderr.getvalue(), exit_.value.code
        assert code == status, self.stderr
        assert "Traceback" not in self.stderr
        if "--json" in arguments and output:
            return json.loads(output)
        return output or self.stderr
