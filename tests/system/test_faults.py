"""Faults, against the real command. benchmarks/throttled.py measures the speed under throttling."""

import asyncio
import json
import random
import re
import signal
import subprocess
import sys
import time
from collections import Counter

import aiohttp
import httpx
import psutil
import pytest
from aiohttp import web
from support.samples import answered, varied
from support.stand_in import StandIn, completion, error
from support.waiting import wait_for

import ragtide

RUN = ("run", "ragtide.toml", "--direct", "--json")
METRICS = ["correctness", "context_relevance"]


def asked(request):
    return int(re.search(r"Question (\d+)", request.text)[1])


def test_a_judge_that_admits_16_at_once_loses_nothing(project, server):
    working, starts = [], []

    async def script(request):
        if len(working) >= 16:
            return error(429)
        working.append(request)
        starts.append(request)
        await asyncio.sleep(0.1)
        working.remove(request)

    server.script = script
    summary = project.write(answered(256), ["correctness"], judge=server.section()).cli(*RUN)
    assert summary["metrics"]["correctness"]["scored"] == len(starts) == 256
    assert len(server.requests) > 256, "the server never refused a call"


@pytest.mark.parametrize("headers", [None, {"Retry-After": "1"}])
def test_a_judge_that_admits_30_a_second_loses_nothing(project, server, headers):
    admitted = []

    async def script(_):
        if len(admitted) >= 30 and time.monotonic() - admitted[-30] < 1:
            return error(429, headers=headers)
        admitted.append(time.monotonic())
        await asyncio.sleep(0.2)

    server.script = script
    summary = project.write(answered(120), ["correctness"], judge=server.section()).cli(*RUN)
    assert summary["metrics"]["correctness"]["scored"] == 120
    assert len(server.requests) > 120, "the server never refused a call"


def test_server_errors_and_broken_replies_change_no_value(project, server):
    server.script, tries = varied, Counter()
    project.write(answered(200), METRICS, judge=server.section()).run()
    clean = project.results()

    def script(request):
        tries[request.text] += 1
        luck, good = random.Random(f"{request.text}{tries[request.text]}"), varied(request)
        if (draw := luck.random()) < 0.05:
            return error(luck.choice([500, 502, 503]))
        broken = [good[:-9], completion(good[:20], "length"), "", web.Response(text="<html>")]
        return luck.choice(broken) if draw < 0.1 else good

    server.script = script
    project.cli(*RUN, "--fresh", own_process=True)
    assert project.results() == clean
    assert tries.total() > 420


def test_items_that_always_fail_are_counted_and_alone_retried(project, server):
    server.script = lambda request: error(500) if asked(request) % 10 == 0 else None
    project.write(answered(200), ["correctness"], judge=server.section())
    found = project.cli(*RUN, status=3, own_process=True)["metrics"]["correctness"]
    assert (found["mean"], found["scored"], found["failed"]) == (1, 180, 20)
    server.script, server.requests = varied, []
    assert project.cli(*RUN)["calls"] == {"made": 20, "reused": 180}
    assert sorted(map(asked, server.requests)) == list(range(0, 200, 10))


# Sends the process a signal as it begins a stage, moves a file into the store, or links the `runs` file.
AT = """
import json, os, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
def hook(event, arguments, waiting=[True]):
    if waiting and event in ("os.rename", "os.link"):
        source, target = map(str, arguments[:2])
        here = json.load(open(source))["stage"] if target.endswith("state.json") else target.split("/")[-2]
        if here == {point!r} and os.getcwd() in target:
            waiting.clear()
            signal.raise_signal({how})
sys.addaudithook(hook)
"""


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_run_that_is_cut_short_at_every_stage_ends_as_a_clean_one(project, server, how):
    server.script = varied
    project.write(answered(20), METRICS, judge=server.section(), generator=server.section()).run()
    clean, server.requests = project.results(), []
    stages = ("ingest", "sample", "retrieve", "generate", "judge", "aggregate", "compare", "publish")
    for point in (*stages, "items", "runs", "reports"):
        before = AT.format(point=point, how=int(how))
        project.forked(*RUN, "--fresh", before=before, status=-9 if how == signal.SIGKILL else 3)
        whole = 2 if point == "reports" else 1
        assert (
            project.sql("select count(*) as n from scores union all select 40 * count(*) from runs")
            == [{"n": 40 * whole}] * 2
        )
    assert project.cli(*RUN, "--fresh")["report"]
    assert (project.results(), len(project.sql("from runs")), len(server.requests)) == (clean, 2, 60)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_signal_among_the_calls_costs_at_most_those_in_flight_and_leaves_no_process(project, server, how):
    server.script = lambda _: asyncio.sleep(0.2)
    process = project.write(answered(700), ["correctness"], judge=server.section()).start(
        "run", "ragtide.toml"
    )
    wait_for(lambda: len(server.requests) > 200)
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(how)
    assert "Traceback" not in process.communicate()[1]
    assert children
    wait_for(lambda: all(not child.is_running() or child.status() == "zombie" for child in children), 20)
    assert project.cli(*RUN)["metrics"]["correctness"]["scored"] == 700
    assert len(server.requests) <= 700 + (64 if how == signal.SIGKILL else 0)


def test_a_disk_that_takes_no_more_stops_the_run_and_it_resumes(project, server):
    project.write(answered(300), ["correctness"], judge=server.section()).run()
    clean, server.requests = project.results(), []
    for limit in (0, 5_000, 60_000):
        full = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))"
        assert "free space" in project.cli(*RUN, "--fresh", before=full, status=3)
        assert (project.results(), len(project.sql("from runs"))) == (clean, 1)
    assert "run the same command again" in project.stderr
    assert project.cli(*RUN, "--fresh")["calls"]["reused"] > 100
    assert project.results() == clean


@pytest.mark.parametrize("table", ["scores", "runs"])
def test_s3_that_fails_mid_write_shows_nothing_and_the_run_resumes(project, server, bucket, moto, table):
    async def relay(request):
        if request.http.method == "PUT" and f"/v1/{table}/" in request.path:
            return web.Response(
                status=507, text="<Error><Code>StorageFull</Code><Message>Full</Message></Error>"
            )
        async with aiohttp.request(
            request.http.method, moto + str(request.url), data=request.content, headers=request.headers
        ) as got:
            kept = {
                name: got.headers[name]
                for name in ("Content-Length", "ETag", "Last-Modified")
                if name in got.headers
            }
            return web.Response(status=got.status, body=await got.read(), headers=kept)

    project.write(answered(3), ["correctness"], judge=server.section(), store=str(bucket / "evals")).run()
    failing = StandIn()
    failing.script = relay
    # The cache, which holds the journal, is kept by endpoint.
    through = {"AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{failing.port}"}
    said = project.cli(*RUN, "--fresh", env=through, status=3, own_process=True)
    assert re.search(rf"s3://.*/v1/{table}/.*\n.*run the same command again", said)
    assert project.cli("sql", "select count(*) as n from scores", "--json") == [{"n": 3}]
    table = "none"
    assert project.cli(*RUN, "--fresh", env=through, own_process=True)["calls"] == {"made": 0, "reused": 3}
    failing.close()


@pytest.mark.parametrize("on_s3", [False, True])
def test_four_runs_write_while_a_reader_polls(project, server, bucket, on_s3):
    store = str(bucket / "evals" if on_s3 else project.store)
    project.write(answered(50), ["correctness", "fuzzy"], judge=server.section(), store=store)
    writers = [project.start(*RUN, env={"XDG_CACHE_HOME": str(project.folder / name)}) for name in "abcd"]
    outputs, seen = [], 0
    while len(outputs) < 4:
        outputs += [w.communicate()[0] for w in writers if not w.stdout.closed and w.poll() is not None]
        with ragtide.open_history() as history:
            counts = ", ".join(
                f"(select count(*) from {table})" for table in ("runs", "items", "scores", "trends")
            )
            ((runs, *others),) = history.sql(f"select {counts}").fetchall()
            ids = [run_id for (run_id,) in history.sql("select run_id from runs").fetchall()]
        assert (others, runs >= seen) == ([50 * runs, 100 * runs, 2 * runs], True)
        seen = runs
        time.sleep(0.5)
    assert sorted(ids) == sorted(json.loads(output)["run_id"] for output in outputs)


def test_no_secret_reaches_the_store_the_report_a_log_or_prefect(project, server):
    def script(request):
        if not request.messages:
            return (
                error(400, str(request.headers))
                if "Question 0" in str(request.body)
                else web.json_response({"a": "Fine."})
            )
        return error(400, str(request.headers)) if asked(request) == 1 else None

    server.script = script
    system = {"model": "http", "url": server.url, "body": {"q": "${question}"}, "answer": "a"}
    system["headers"] = {"X-Api-Key": "${env:RAG_TOKEN}"}
    project.write(
        answered(3), ["correctness"], judge=server.section(api_key_env="OPENAI_API_KEY"), generator=system
    )
    command = [sys.executable, "-m", "ragtide.serving.server_process", project.folder / "prefect", "0"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as prefect:
        url = prefect.stdout.readline().strip()
        env = {name: f"hush-{name}" for name in ("OPENAI_API_KEY", "RAG_TOKEN", "AWS_SECRET_ACCESS_KEY")}
        env |= {"PREFECT_API_URL": url, "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "INFO"}
        webhook = f"notify.webhook={server.url}/hush-hook"
        said = (
            project.cli("run", "ragtide.toml", "--set", webhook, env=env, status=3, own_process=True)
            + project.stderr
        )
        wait_for(lambda: "publish" in httpx.post(f"{url}/task_runs/filter", json={}).text, 60)
        kept = [
            httpx.post(f"{url}/{kind}/filter", json={}).text
            for kind in ("flow_runs", "task_runs", "logs", "artifacts")
        ]
    assert "notify.webhook" in kept[0]
    sent = str([(request.path, request.headers) for request in server.requests])
    assert all(secret in sent for secret in ("hush-OPENAI", "hush-RAG", "hush-hook"))
    tables = [str(project.sql(f"from {row['name']}")) for row in project.sql("show tables")]
    files = [path.read_text("latin-1") for path in project.store.rglob("*") if path.is_file()]
    assert "[key]" in str(tables)
    assert not [text for text in (said, *kept, *tables, *files) if "hush" in text]


def test_a_call_that_never_returns_is_counted_and_the_run_ends(project, server):
    server.script = lambda request: asyncio.sleep(600) if asked(request) == 1 else None
    project.write(answered(30), ["correctness"], judge=server.section(timeout=1))
    summary = project.cli(*RUN, own_process=True)
    assert (summary["verdict"], summary["metrics"]["correctness"]["mean"]) == ("pass", 1)
    assert [item for item, value in project.scores("correctness").items() if value is None] == ["q1"]
    assert "judge.timeout" in summary["failures"][0]["reason"]
