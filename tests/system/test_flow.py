import asyncio
import json
import os
import subprocess
import sys
import urllib.request

from support.samples import answered
from support.waiting import wait_for

import ragtide

STAGES = ["ingest", "sample", "retrieve", "generate", "judge", "aggregate", "compare", "publish"]


def test_the_example_runs_whole_with_no_key_and_no_server(project):
    project.cli("init")
    summary = project.cli("run", "ragtide.toml", "--json", "--direct")
    assert (summary["verdict"], summary["population"], summary["items"]) == ("pass", 29, 31)
    assert all(row["failed"] == 0 and row["scored"] > 20 for row in summary["metrics"].values())
    assert summary["metrics"]["faithfulness"]["mean"] == 1
    assert 0.6 < summary["metrics"]["correctness"]["mean"] < 1
    assert project.sql("from scores where signature like '%judge%' and coalesce(reason, '') = ''") == []
    assert "already exists" in project.cli("init", status=2)


def test_a_dataset_runs_without_a_suite_and_the_temporary_server_prints_nothing(project, server):
    project.file("data.jsonl", answered(2))
    arguments = ["data.jsonl", "--metric", "correctness", "--metric", "bleu", "--judge", "openai/m", "--json"]
    environment = {"OPENAI_BASE_URL": server.url, "http_proxy": f"http://127.0.0.1:{server.port}"}
    summary = project.cli("run", *arguments, env=environment, own_process=True)
    assert (summary["suite"], list(summary["metrics"]), len(project.stderr.splitlines())) == (
        "data",
        ["correctness", "bleu"],
        1,
    )
    assert len(server.requests) == 2


def test_a_configured_server_records_each_stage_as_a_task(project):
    project.write(answered(2), ["fuzzy"])
    command = [sys.executable, "-m", "ragtide.serving.server_process", project.folder / "prefect", "0"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=os.environ
    ) as prefect:
        url = prefect.stdout.readline().strip()
        project.cli("run", "ragtide.toml", env={"PREFECT_API_URL": url}, own_process=True)

        def completed():
            request = urllib.request.Request(
                f"{url}/task_runs/filter", b"{}", {"Content-Type": "application/json"}
            )
            with urllib.request.urlopen(request) as response:
                tasks = sorted(json.load(response), key=lambda task: task["start_time"] or "")
            return [task["name"].split("-")[0] for task in tasks if task["state_type"] == "COMPLETED"]

        wait_for(lambda: completed() == STAGES, 60)
    assert "does not answer" in project.cli(
        "run", "ragtide.toml", env={"PREFECT_API_URL": url}, status=3, own_process=True
    )


def test_the_flow_runs_twice_inside_an_event_loop(project, server):
    project.write(answered(2), ["correctness"], judge=server.section())

    async def notebook():
        return [ragtide.evaluate("ragtide.toml")["calls"]["made"] for _ in range(2)]

    assert asyncio.run(notebook()) == [2, 0]
