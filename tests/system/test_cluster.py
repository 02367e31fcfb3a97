import asyncio
import json
import os
import subprocess
import sys
import time

import pytest
from support.samples import answered, varied
from support.stand_in import StandIn
from support.waiting import wait_for

METRICS = ["correctness", "context_relevance", "rouge_l"]
RUN = ("run", "ragtide.toml", "--json")


@pytest.fixture(scope="module")
def prefect():
    command = [sys.executable, "-m", "ragtide.serving.server_process"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield {"PREFECT_API_URL": process.stdout.readline().strip()}


@pytest.fixture(scope="module")
def start_workers(moto, tmp_path_factory):
    """Starts whichever workers are not running. The tests share them, as each takes seconds to load."""
    from distributed import LocalCluster

    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    workers, elsewhere = {}, StandIn()

    def start():
        command = [sys.executable, "-m", "distributed.cli.dask_worker", found.scheduler_address, "--no-nanny"]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        for name in ("first", "second"):
            if name not in workers or workers[name].poll() is not None:
                own = {
                    "OPENAI_API_KEY": name,
                    "OPENAI_BASE_URL": elsewhere.url,
                    "AWS_ENDPOINT_URL_S3": moto,
                    "XDG_CACHE_HOME": str(tmp_path_factory.mktemp(name)),
                }
                workers[name] = subprocess.Popen(
                    [*command, "--nthreads", "1"], env=os.environ | own, stderr=subprocess.DEVNULL
                )
        found.wait_for_workers(2, 100)
        return {"address": found.scheduler_address}, workers

    with LocalCluster(n_workers=0, **options) as found:
        yield start
        for worker in workers.values():
            worker.kill()
            worker.wait()
    elsewhere.close()
    assert not elsewhere.requests


@pytest.fixture
def cluster(start_workers):
    """A scheduler's address and its two workers, each with a key and a cache of its own."""
    return start_workers()


def caller(request):
    return request.headers.get("Authorization", "").removeprefix("Bearer ")


def test_two_workers_give_one_process_s_results_within_its_limits_though_one_is_killed(
    project, server, bucket, prefect, cluster
):
    async def script(request):
        await asyncio.sleep(0.05)
        return varied(request)

    (dask, workers), section, server.script = (
        cluster,
        server.section(max_concurrency=8, api_key_env="OPENAI_API_KEY"),
        script,
    )
    rows = [row | {"conversation_id": f"c{i % 80}"} for i, row in enumerate(answered(160))]
    alone = project.write(rows, METRICS, judge=section, generator=section).run()
    expected, paid, server.requests, server.peak = project.results(), len(server.requests), [], 0
    project.store = str(bucket / "evals")
    project.write(rows, METRICS, judge=section, generator=section, dask=dask, store=project.store)
    process = project.start(*RUN, env=prefect)
    wait_for(
        lambda: sum(caller(r) == "second" and bool(r.schema) for r in server.requests) > 100 or process.poll()
    )
    workers["second"].kill()
    said = process.communicate(timeout=200)[1]
    assert process.returncode == 0, said
    assert project.results() == expected
    assert project.cli("show", "--json")["metrics"] == alone["metrics"]
    assert {(caller(r), bool(r.schema)) for r in server.requests} == {
        (w, s) for w in workers for s in (False, True)
    }
    assert server.peak <= 8
    # Four in flight, and a second's results at 80 a second.
    assert paid <= len(server.requests) <= paid + 84
    assert not list(bucket.glob("evals/work/**/*.*"))


def test_the_rate_and_the_budget_hold_for_the_whole_cluster(project, server, prefect, cluster):
    times = []
    server.script = lambda _: times.append(time.monotonic())
    prices = {"openai/stand-in": {"input": 0, "output": 1000}}
    project.write(
        answered(100),
        ["correctness"],
        judge=server.section(rate=20, api_key_env="OPENAI_API_KEY"),
        dask=cluster[0],
        prices=prices,
        budget=0.6,
    )
    assert "budget of 0.6 is used up" in project.cli(*RUN, env=prefect, status=3, own_process=True)
    assert 50 <= len(times) <= 60
    assert {"first", "second"} <= set(map(caller, server.requests))
    assert all(later - earlier > 0.8 for earlier, later in zip(times, times[20:], strict=False))
    summary = project.cli(*RUN, "--set", "budget=2", env=prefect, own_process=True)
    assert (summary["cost"], len(times)) == (pytest.approx(1), 100)


def test_workers_stop_with_a_killed_run_and_what_they_paid_for_is_kept(project, server, prefect, cluster):
    server.script = lambda _: asyncio.sleep(0.2)
    project.write(answered(300), ["correctness"], judge=server.section(max_concurrency=4), dask=cluster[0])
    process = project.start(*RUN, env=prefect)
    wait_for(lambda: len(server.requests) > 20)
    process.kill()
    process.communicate()

    def quiet():
        before = len(server.requests)
        time.sleep(2)
        return len(server.requests) == before

    wait_for(quiet)
    assert len(server.requests) < 200
    assert project.cli("compact", "--json")["attempts_removed"] == 0
    assert project.cli("runs", "--json")[0]["progress"]["verdicts"] == len(server.requests)
    server.script = lambda _: None
    assert project.run()["metrics"]["correctness"]["scored"] == len(server.requests) == 300


def test_workers_use_todays_code_and_the_runs_own_server(project, server, prefect, cluster):
    env, system = prefect | {"OPENAI_BASE_URL": server.url}, {"model": "python", "function": "my_rag:ask"}
    project.write(
        answered(4),
        ["exact_match", "correctness"],
        generator=system,
        judge={"model": "openai/m"},
        dask=cluster[0],
    )
    for answer, mean in (("Fact 0.", 0.25), ("Broken again.", 0)):
        project.file("my_rag.py", f"def ask(question): return {answer!r}")
        assert project.cli(*RUN, env=env, own_process=True)["metrics"]["exact_match"]["mean"] == mean
    assert {request.path for request in server.requests} == {"/v1/chat/completions"}


CHECKS = """
import os
from ragtide import Score

def even(question):
    return Score(int(question.split()[1][:-1]) % 2 == 0, os.environ.get("OPENAI_API_KEY"))
"""
SCRIPT = """
import json, os, sys
from ragtide import Score, evaluate, metric

LAST = "0."

@metric
def round_number(answer):
    return Score(answer.endswith(LAST), os.environ.get("OPENAI_API_KEY"))

rows, settings = json.load(sys.stdin)
print(json.dumps(evaluate(rows, settings, metrics=[round_number, "even"])))
"""


def test_workers_score_a_python_dimension_and_a_metric_from_the_calling_script(project, prefect, cluster):
    dask, workers = cluster
    project.file("checks.py", CHECKS)
    settings = {"dask": dask, "dimensions": {"even": {"type": "python", "function": "checks:even"}}}
    ran = subprocess.run(
        [sys.executable, project.file("script.py", SCRIPT)],
        input=json.dumps([answered(40), settings]),
        env=os.environ | prefect,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert ran.returncode == 0, ran.stderr
    for name, mean in (("even", 0.5), ("round_number", 0.1)):
        found = json.loads(ran.stdout)["metrics"][name]
        assert (found["mean"], found["scored"]) == (pytest.approx(mean), 40)
        # Only a worker has a key, which each function gives as its reason.
        assert set(project.scores(name, "reason").values()) <= set(workers)
