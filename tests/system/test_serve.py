"""`ragtide serve`, on a real Prefect server."""

import asyncio
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import httpx
import psutil
import pytest
from support.paths import ROOT
from support.project import toml
from support.samples import answered
from support.waiting import wait_for
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from ragtide.errors import BadInput
from ragtide.flows.evaluate import dry_run
from ragtide.flows.triggered import triggered
from ragtide.serving.serve import serve
from ragtide.suite.loading import load_suite


def suite(project, name, schedule, **sections):
    settings = {
        "name": name,
        "dataset": "questions.jsonl",
        "metrics": ["fuzzy"],
        "schedule": schedule,
        **sections,
    }
    return project.file(
        f"{name}.toml", "".join(f"{key} = {toml(value)}\n" for key, value in settings.items())
    )


@contextmanager
def serving(project, *suites):
    with (project.folder / "serve.log").open("a") as log:
        process = project.start("serve", *suites, "--port", 0, stderr=log)
    try:
        line = process.stdout.readline()
        assert line.startswith("Prefect's UI: http://127.0.0.1:"), (project.folder / "serve.log").read_text()
        password = Path(process.stdout.readline().split()[-1]).read_text()
        with httpx.Client(base_url=line.split()[-1], timeout=60, auth=tuple(password.split(":"))) as client:
            yield client
    finally:
        children = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
        process.communicate(timeout=120)
    assert process.returncode == 0
    wait_for(lambda: all(not child.is_running() or child.status() == "zombie" for child in children), 20)


def quiet(client, signals):
    """Wait until that many flow runs that a sync started have all ended."""

    def ended():
        runs = [
            run
            for run in client.post("/api/flow_runs/filter", json={}).json()
            if run["parameters"].get("sync") is not None
        ]
        assert not any(run["state_type"] == "FAILED" for run in runs), [run["state"] for run in runs]
        time.sleep(0.5)
        return sum(run["state_type"] == "COMPLETED" for run in runs) == signals == len(runs)

    wait_for(ended, 120)


class Ingestion:
    def __init__(self, bedrock):
        self.jobs = {"SOURCE0001": [], "SOURCE0002": []}
        bedrock.script = self._script

    def set(self, source, job, status):
        now = datetime.now(UTC).isoformat()
        ids = {"knowledgeBaseId": "KB12345678", "dataSourceId": source, "ingestionJobId": job}
        self.jobs[source] = [ids | {"status": status, "startedAt": now, "updatedAt": now}]

    def _script(self, name, parameters):
        if name == "ListIngestionJobs":
            return {"ingestionJobSummaries": self.jobs[parameters["dataSourceId"]]}
        source = parameters.get("nextToken", "SOURCE0001")
        summary = {
            "knowledgeBaseId": "KB12345678",
            "dataSourceId": source,
            "name": "s",
            "status": "AVAILABLE",
            "updatedAt": "2026-01-01T00:00:00Z",
        }
        page = {"dataSourceSummaries": [summary]} | (
            {} if "nextToken" in parameters else {"nextToken": "SOURCE0002"}
        )
        return page if name == "ListDataSources" else None


def test_a_cron_time_and_each_kind_of_sync_end_in_exactly_one_run(project, bedrock):
    def runs(name):
        return [
            (run["trigger"], run["kb_version"])
            for run in project.sql(
                f"from runs where suite = '{name}' and trigger not in ('start', 'manual') order by started_at"
            )
        ]

    project.file("questions.jsonl", answered(2))
    project.file("docs/a.md", "Question one.")
    ingestion = Ingestion(bedrock)
    ingestion.set("SOURCE0001", "JOB0000001", "COMPLETE")
    watching = {"settle": 2, "poll": 0.5}
    suites = [
        suite(project, "told", {"on_sync": "told-kb"}),
        suite(project, "folder", {"on_sync": "docs", **watching}, retriever={"path": "docs"}),
        suite(
            project,
            "bedrock",
            {"on_sync": "kb", **watching},
            retriever={"kind": "bedrock", "knowledge_base": "KB12345678"},
        ),
    ]
    # The sixth field is the second. It comes round soon after the server is up, and then once a minute.
    soon = f"* * * * * {int(time.time() + 20) % 60}"
    cron = suite(project, "cron", {"cron": soon})
    # Each run that `serve` starts is a process of its own, so only one suite is left without a baseline.
    for path in (suites[0], suites[2], cron):
        project.cli("run", path, "--direct")
    with serving(project, *suites, cron) as client:
        wait_for(lambda: len(project.sql("from baselines")) == 4)
        ingestion.set("SOURCE0002", "JOB0000002", "IN_PROGRESS")
        ingestion.set("SOURCE0001", "JOB0000003", "COMPLETE")
        for version in ("1", "1.10", "1"):
            project.cli("synced", "told-kb", "--version", version)
            project.file("docs/a.md", f"Question {time.time()}.")
            time.sleep(0.2)
        assert "no served suite" in project.cli("synced", "typo")
        quiet(client, 4)
        assert (runs("told"), len(runs("folder")), runs("bedrock")) == ([("sync", "1.10")], 1, [])
        ingestion.set("SOURCE0002", "JOB0000002", "COMPLETE")
        quiet(client, 5)
        assert [(trigger, version[:10]) for trigger, version in runs("bedrock")] == [("sync", "JOB0000002")]
        assert wait_for(lambda: runs("cron"))[0] == ("schedule", None)
        assert any(
            "told, run" in found["data"] for found in client.post("/api/artifacts/filter", json={}).json()
        )
        assert "<html" in client.get("/", follow_redirects=True).text
        assert client.get("/api/health", headers={"Host": "elsewhere.example"}).status_code == 400
    assert "No `ragtide serve`" in project.cli("synced", "told-kb", status=3)
    project.file("docs/a.md", "Changed while it was down.")
    with serving(project, *suites) as client:
        project.cli("synced", "told-kb", "--version", "1.10")
        quiet(client, 7)
    assert [len(runs(name)) for name in ("told", "folder", "bedrock")] == [1, 2, 1]
    assert project.sql("select suite from runs where trigger = 'start'") == [{"suite": "folder"}]
    first_sync = project.sql("select run_id from runs where suite = 'folder' and trigger = 'sync'")[0]
    assert project.cli("show", first_sync["run_id"], "--json")["comparisons"][0]["role"] == "baseline"


def test_a_run_during_which_the_documents_changed_is_marked_and_is_no_baseline(project, server):
    project.file("docs/a.md", "Question.")
    server.script = lambda request: project.file("docs/b.md", "New.") and request.verdict()
    project.write(answered(2), ["correctness"], retriever={"path": "docs"}, judge=server.section())
    first, second = project.run(), project.run()
    assert (first["kb_changed"], second["kb_changed"], second["comparisons"]) == (True, False, [])


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ({}, "nothing would start"),
        ({"cron": "daily at 2"}, "not valid"),
        ({"timezone": "Asia/Taipie"}, "Asia/Taipei"),
    ],
)
def test_a_bad_schedule_is_refused_before_a_server_starts(project, schedule, expected):
    path = suite(project, "s", schedule)
    with pytest.raises(BadInput, match=expected):
        serve({path: load_suite(path)}, 0, triggered, dry_run)


def test_the_work_pools_deployment_runs_on_a_sync(project):
    project.write(answered(2), ["fuzzy"])
    shutil.copy(ROOT / "deployments/prefect.yaml", project.folder)
    command = [sys.executable, "-m", "ragtide.serving.server_process", str(project.folder / "home"), "0"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as prefect:
        url = prefect.stdout.readline().strip()
        env = os.environ | {
            "PREFECT_API_URL": url,
            "RAGTIDE_SUITE": str(project.suite),
            "RAGTIDE_STORE": str(project.store),
        }
        httpx.post(f"{url}/work_pools/", json={"name": "ragtide", "type": "process"}).raise_for_status()
        worker = ["worker", "start", "--pool", "ragtide", "--install-policy", "never", "--run-once"]
        subprocess.run(
            [sys.executable, "-m", "prefect", "--no-prompt", "deploy", "--all"], env=env, check=True
        )
        project.cli("synced", "support-kb", "--version", "7", env={"PREFECT_API_URL": url})
        wait_for(
            lambda: any(
                run["parameters"].get("sync") for run in httpx.post(f"{url}/flow_runs/filter", json={}).json()
            )
        )
        subprocess.run([sys.executable, "-m", "prefect", *worker], env=env, check=True)
    assert project.sql("select kb_version from runs where trigger = 'sync'") == [{"kb_version": "7"}]
    assert "did not reach" in project.cli("synced", "support-kb", env={"PREFECT_API_URL": url}, status=3)


def test_a_run_cut_short_by_kill_9_leaves_no_process_and_is_resumed(project, server):
    project.write(answered(2), ["fuzzy"]).run()
    server.script = lambda request: asyncio.sleep(300) if "Question 1?" in request.text else None
    project.write(answered(2), ["correctness"], judge=server.section(), schedule={"on_sync": "kb"})
    process = project.start("serve", "ragtide.toml", "--port", 0, stderr=subprocess.DEVNULL)
    process.stdout.readline()
    project.cli("synced", "kb", "--version", "1")
    wait_for(lambda: len(server.requests) == 2 and project.cli("runs", "--json")[0]["progress"]["verdicts"])
    children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    wait_for(lambda: all(not child.is_running() or child.status() == "zombie" for child in children), 120)
    process.communicate()
    server.script = lambda _: None
    with serving(project, "ragtide.toml") as client:
        quiet(client, 1)
    assert (len(project.sql("from runs")), len(server.requests)) == (2, 3)


def test_serve_keeps_others_out_and_tells_of_a_broken_file_and_of_its_servers_death(project, server):
    def told(text):
        return [request for request in server.requests if text in request.body["text"]]

    project.write(answered(2), ["fuzzy"], schedule={"on_sync": "kb"}, notify={"webhook": server.url}).run()
    with project.start("serve", "ragtide.toml", "--port", 0, stderr=subprocess.DEVNULL) as process:
        try:
            api, file = (
                process.stdout.readline().split()[-1] + "/api",
                Path(process.stdout.readline().split()[-1]),
            )
            auth, flow = tuple(file.read_text().split(":")), b'{"name": "theirs"}'
            assert file.stat().st_mode & 0o077 == 0
            assert httpx.post(f"{api}/flows/", json={"name": "theirs"}).status_code == 401
            foreign = {"Origin": "https://elsewhere.example"}
            assert httpx.post(f"{api}/flows/", content=flow, headers=foreign, auth=auth).status_code == 403
            with pytest.raises(InvalidStatus, match="403"):
                connect(
                    f"ws{api[4:]}/events/out", origin=foreign["Origin"], subprotocols=["prefect"], proxy=None
                )
            own = {"Origin": api.removesuffix("/api")}
            assert httpx.post(f"{api}/flows/filter", json={}, headers=own, auth=auth).status_code == 200
            project.file("ragtide.toml", "metrics = [")
            wait_for(lambda: told("Its file is broken"), 120)
            project.cli("synced", "kb", "--store", project.store)
            wait_for(lambda: told("the run could not finish"), 60)
            (prefect,) = (
                c for c in psutil.Process(process.pid).children() if "server_process" in str(c.cmdline())
            )
            prefect.kill()
            assert process.wait(120) == 3
        finally:
            process.kill()
    assert (len(told("Its file is broken")), len(told("its Prefect server has ended"))) == (1, 1)
    assert "No `ragtide serve`" in project.cli("synced", "kb", "--store", project.store, status=3)
