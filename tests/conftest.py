import gc
import inspect
import logging
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch
from uuid import uuid4

import boto3
import pyarrow as pa
import pytest
from hypothesis import settings

for name in [
    name for name in os.environ if name.startswith(("PREFECT_", "OPENAI_", "AWS_", "RAGTIDE_STORE"))
]:
    del os.environ[name]
# Without compiled files, each command that a test starts would compile ragtide anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
_PREFECT_HOME = tempfile.TemporaryDirectory(prefix="ragtide-tests-")
os.environ |= {
    "PREFECT_HOME": _PREFECT_HOME.name,
    "AWS_EC2_METADATA_DISABLED": "true",
    # The tests already fill every core, and idle threads spin.
    "OPENBLAS_NUM_THREADS": "1",
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}

pytest.register_assert_rewrite("support")

from support.fake_bedrock import FakeBedrock  # noqa: E402
from support.project import Project  # noqa: E402
from support.stand_in import StandIn  # noqa: E402

from ragtide.files import resolve_path  # noqa: E402
from ragtide.history.store import in_memory  # noqa: E402

_READ_REPORTS = {"deleting", "report", "report_pages", "review", "s3", "secrets", "stores"}

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_itemcollected(item):
    if item.path.is_relative_to(Path(__file__).parent / "system"):
        item.add_marker("slow")
    # A file's tests share a worker. So do all that load the embedded models, which takes 20 s in each.
    is_local = item.path.name.startswith("test_local_") or item.name.startswith(
        ("test_the_local_judge_scores", "test_the_example_runs")
    )
    item.add_marker(pytest.mark.xdist_group("local" if is_local else item.path.stem))


@pytest.fixture(autouse=True)
def _report_only_where_it_is_read(request, monkeypatch):
    """The report is two fifths of a small run, so a test that reads none gets an empty page."""
    is_read = request.path.stem.removeprefix("test_") in _READ_REPORTS or re.search(
        "report|holding", inspect.getsource(request.function)
    )
    # The UI draws its pages anew, and never reads the file.
    is_served = "console" in request.fixturenames and '["report"]' not in inspect.getsource(request.function)
    if is_served or ("project" in request.fixturenames and not is_read):
        monkeypatch.setattr("ragtide.tasks.publish.report_page", lambda *_: "")


def pytest_collection_modifyitems(items):
    """The longest files go first, so that no core waits for them at the end."""
    first = ["test_serve.py", "test_faults.py", "test_cluster.py", "test_flow.py", "test_verdict.py"]
    items.sort(key=lambda item: first.index(item.path.name) if item.path.name in first else len(first))


def pytest_sessionstart():
    """The workers fill every core, so their libraries get one thread. Commands that they start keep all."""
    with patch.dict(os.environ, POLARS_MAX_THREADS="1"):
        import polars as pl

        pl.thread_pool_size()
    pa.set_cpu_count(1)
    in_memory().execute("set global threads = 1")


def pytest_collection_finish():
    """What is imported by now stays, so the garbage collector need not look through it again."""
    gc.freeze()
    gc.set_threshold(50_000)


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
def console(project):
    """Serves the UI from this process, which spares a second of imports, and gives its address."""
    import socket
    import threading

    import uvicorn

    from ragtide.web.app import application
    from ragtide.web.site import open_site

    started = []

    def start(*suites):
        listener = socket.create_server(("127.0.0.1", 0))
        app = application(open_site(suites, None))
        own = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1))
        started.append((own, threading.Thread(target=own.run, args=[[listener]], daemon=True)))
        started[-1][1].start()
        return f"http://127.0.0.1:{listener.getsockname()[1]}"

    yield start
    for own, thread in started:
        own.should_exit = True
        thread.join()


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
