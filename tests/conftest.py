import io
import json
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import zlib
from contextlib import redirect_stderr, redirect_stdout
from unittest.mock import patch
from uuid import uuid4

import boto3
import pyarrow.parquet as pq
import pytest
from hypothesis import settings

for name in [
    name for name in os.environ if name.startswith(("PREFECT_", "OPENAI_", "AWS_", "RAGTIDE_STORE"))
]:
    del os.environ[name]
_PREFECT_HOME = tempfile.TemporaryDirectory(prefix="ragtide-tests-")
os.environ |= {
    "PREFECT_HOME": _PREFECT_HOME.name,
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}

from fake_bedrock import FakeBedrock  # noqa: E402
from stand_in import StandIn  # noqa: E402

import ragtide  # noqa: E402
from ragtide.cli.main import main  # noqa: E402
from ragtide.files import resolve_path  # noqa: E402
from ragtide.history.store import rows  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{toml(key)} = {toml(entry)}" for key, entry in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return json.dumps(value, ensure_ascii=False)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result


def answered(count, **columns):
    """Rows that bring their own answers and contexts."""
    return [
        {"id": f"q{i}", "question": f"Question {i}?", "reference": f"Fact {i}.", "answer": f"Answer {i}."}
        | {"contexts": [f"Passage {i}."], **columns}
        for i in range(count)
    ]


def varied(request):
    """A verdict or an answer that depends on the request alone."""
    mark = zlib.crc32(request.text.encode())
    return request.verdict(mark % 3) if request.schema else f"Answer {mark}."


def holds(content, text):
    if content.startswith(b"PAR1") and content.endswith(b"PAR1"):
        content += str(pq.read_table(io.BytesIO(content)).to_pylist()).encode()
    return text.encode() in content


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
        with ragtide.open_history(self.store) as connection:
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


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: while Playwright is open, an event loop runs in this thread."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture
def page(browser):
    """A page on which any script error or breach of its policy fails the test."""
    context, errors = browser.new_context(), []
    context.set_default_timeout(20_000)
    context.on("weberror", lambda error: errors.append(error.error))
    context.on("console", lambda message: "Security Policy" in message.text and errors.append(message.text))
    yield context.new_page()
    context.close()
    assert not errors


@pytest.fixture
def serving(project):
    """Starts a command that serves pages, and gives the address that it prints."""
    processes = []

    def start(*arguments, env=None):
        processes.append(project.start(*arguments, "--port", 0, "--no-open", env=env))
        found = re.search(r"http://\S+", processes[-1].stdout.readline())
        assert found, processes[-1].communicate()
        return found[0].rstrip("/")

    yield start
    for process in processes:
        process.terminate()
        assert "Traceback" not in process.communicate()[1]


@pytest.fixture
def server():
    stand_in = StandIn()
    yield stand_in
    stand_in.close()


@pytest.fixture
def bedrock(monkeypatch):
    fake = FakeBedrock()
    for service in ("RUNTIME", "AGENT", "AGENT_RUNTIME"):
        monkeypatch.setenv(f"AWS_ENDPOINT_URL_BEDROCK_{service}", fake.url)
    yield fake
    fake.close()


@pytest.fixture(scope="session")
def moto():
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    s3 = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    s3.start()
    yield f"http://127.0.0.1:{s3.get_host_and_port()[1]}"
    s3.stop()


@pytest.fixture
def bucket(moto, monkeypatch, tmp_path):
    """An empty bucket, with a cache of this machine's own."""
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", moto)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    name = f"b{uuid4().hex}"
    boto3.client("s3").create_bucket(Bucket=name)
    return resolve_path(f"s3://{name}")
