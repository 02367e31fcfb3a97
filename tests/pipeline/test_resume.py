import asyncio
import signal

import pytest
from support.samples import answered
from support.stand_in import error
from support.waiting import wait_for

from ragtide.errors import Stopped

METRICS = ["correctness", "context_relevance"]


def test_verdicts_are_reused_until_something_that_decides_them_changes(project, server):
    rows = answered(10)
    project.write(rows, METRICS, judge=server.section())
    first, second = project.run(), project.run({"judge.timeout": 5})
    assert (first["calls"], second["calls"]) == ({"made": 20, "reused": 0}, {"made": 0, "reused": 20})
    assert first["metrics"] == second["metrics"]
    assert first["run_id"] != second["run_id"]
    rows[0]["answer"] = "Changed."
    assert project.write(rows, METRICS, judge=server.section()).run()["calls"]["made"] == 1
    for change in ({"judge.model": "openai/other"}, {"judge.temperature": 1}):
        changed = project.run(change)
        assert changed["calls"]["made"] == 20
        assert changed["metrics"]["correctness"]["signature"] != first["metrics"]["correctness"]["signature"]


def test_fresh_asks_again_and_its_verdicts_are_the_ones_reused(project, server):
    project.write(answered(3), ["correctness"], judge=server.section()).run()
    server.script = lambda request: request.verdict("incorrect")
    assert project.run(fresh=True)["calls"] == {"made": 3, "reused": 0}
    assert project.run()["metrics"]["correctness"]["mean"] == 0
    assert len(server.requests) == 6


def test_after_an_inconclusive_run_only_the_failures_are_retried(project, server):
    def script(request):
        return error(400) if ("Question 1?" if request.schema else "Question 2?") in request.text else None

    server.script = script
    project.write(answered(10), ["correctness"], generator=server.section(), judge=server.section())
    first = project.cli("run", "ragtide.toml", "--direct", "--json", status=3)
    assert (first["verdict"], first["metrics"]["correctness"]["failed"]) == ("inconclusive", 2)
    server.script = lambda _: None
    server.requests.clear()
    second = project.run()
    assert (second["verdict"], len(server.requests)) == ("pass", 3)
    assert first["run_id"] in " ".join(second["notices"])
    assert len(project.sql("from runs")) == 2
    server.requests.clear()
    project.run()
    assert [request.schema for request in server.requests] == [None] * 10


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_pays_only_for_what_is_missing(project, server, how):
    server.script = lambda request: asyncio.sleep(300) if "Question 99?" in request.text else None
    project.write(answered(100), ["correctness"], judge=server.section())
    process = project.start("run", "ragtide.toml", "--direct", "--fresh")
    wait_for(lambda: len(server.requests) == 100)
    wait_for(lambda: project.cli("runs", "--json")[0]["progress"]["verdicts"] == 99)
    assert project.cli("runs", "--json")[0]["status"] == "running"
    process.send_signal(how)
    assert "Traceback" not in process.communicate()[1]
    assert project.sql("from trends") == []
    (journal,) = project.store.glob("work/*/journal.jsonl")
    journal.write_bytes(journal.read_bytes() + b'\n{"torn": ')
    server.script = lambda _: None
    assert "Resumed run" in project.cli("run", "ragtide.toml", "--direct", "--fresh")
    assert len(server.requests) == 101
    assert project.sql("select count(*) as n, sum(input_tokens)::int as t from calls") == [
        {"n": 100, "t": 10_000}
    ]
    assert [run["status"] for run in project.cli("runs", "--json")] == ["finished"]


def test_changed_documents_start_a_new_run_that_still_reuses_the_stopped_ones_verdicts(project, server):
    project.file("docs/a.md", "Question.")
    server.script = lambda _: error(401) if len(server.requests) > 6 else None
    project.write(
        answered(10), ["correctness"], retriever={"path": "docs"}, judge=server.section(max_concurrency=1)
    )
    with pytest.raises(Stopped):
        project.run()
    project.file("docs/a.md", "Question, edited.")
    server.script = lambda _: None
    summary = project.run()
    assert (summary["calls"], summary["notices"]) == ({"made": 4, "reused": 6}, [])


def test_a_stopped_run_is_not_resumed_once_a_newer_one_has_finished(project, server):
    server.script = lambda request: error(401) if request.schema else "Old."
    project.write(answered(2), ["correctness"], generator=server.section(), judge=server.section())
    with pytest.raises(Stopped):
        project.run()
    server.script = lambda _: None
    project.run(fresh=True)
    project.run()
    assert {row["text"] for row in project.sql("from answers")} == {"An answer."}


PRICES = {"openai/stand-in": {"input": 1e4, "output": 0}}
"""Each of the stand-in's replies costs 1."""


def test_the_same_answers_under_another_name_are_not_judged_again(project, server):
    project.write(answered(5), ["correctness"], judge=server.section()).run()
    project.file("renamed.jsonl", answered(5))
    again = project.run({"name": "other", "dataset": "renamed.jsonl"})
    assert again["calls"] == {"made": 0, "reused": 5}


def test_a_stopped_runs_verdicts_outlast_compaction_and_its_spending_is_recorded_once(project, server):
    def stop_after(verdicts):
        server.script = lambda r: (
            error(401) if r.schema and sum(bool(r.schema) for r in server.requests) > verdicts else None
        )

    sections = {"generator": server.section(), "judge": server.section(max_concurrency=1), "prices": PRICES}
    project.write(answered(10), ["correctness"], **sections)
    stop_after(6)
    with pytest.raises(Stopped):
        project.run()
    stop_after(1000)
    other = project.run({"sample.seed": 1})
    assert (other["calls"], other["cost"]) == ({"made": 4, "reused": 6}, 16 + 14)
    assert other["stages"]["stopped_runs"]["cost"] == 16
    assert project.run({"sample.seed": 2})["cost"] == 10
    resumed = project.run()
    assert (bool(resumed["continues"]), resumed["cost"]) == (True, 0)
    project.cli("delete", resumed["run_id"], "--yes")
    project.cli("compact", "--days", 0)
    assert project.run()["calls"] == {"made": 0, "reused": 10}
    assert project.sql("select count(*) as n, sum(cost) as cost from calls") == [{"n": 10, "cost": 10}]


def test_two_runs_of_one_suite_at_once_pay_once(project, server):
    server.script = lambda _: asyncio.sleep(0.3)
    project.write(answered(20), ["correctness"], judge=server.section(max_concurrency=4), prices=PRICES)
    processes = [project.start("run", "ragtide.toml", "--direct") for _ in range(2)]
    assert [(process.communicate(), process.returncode)[1] for process in processes] == [0, 0]
    assert len(server.requests) == sum(run["cost"] for run in project.sql("from runs")) == 20
