"""A change of judge or metric is bridged by scoring the earlier runs' answers again."""

import shutil

import pytest
from support.paths import STORES
from support.stand_in import error


def rows(wrong=0):
    return [
        {
            "id": f"q{n}",
            "question": f"Question {n}?",
            "reference": "right#",
            "answer": f"{'wrong' if n < wrong else 'right'}#",
        }
        for n in range(20)
    ]


@pytest.fixture(autouse=True)
def _judge(server):
    server.script = lambda request: request.verdict(-1 if "wrong#" in request.text else 0)


def write(project, server, judge="a", wrong=0, metrics=("correctness",), **sections):
    sections = {"judge": server.section(model=f"openai/{judge}"), "gate": {}} | sections
    return project.write(rows(wrong), list(metrics), **sections)


def test_a_new_judge_still_sees_a_drop_and_rescores_once(project, server):
    baseline = write(project, server).run()
    write(project, server, "b", wrong=10)
    server.requests.clear()

    forecast = project.cli("run", project.suite, "--dry-run", "--json")
    assert forecast["calls"]["planned"] == 30
    assert [notice for notice in forecast["notices"] if "includes rescoring" not in notice] == []
    failed = project.run()

    assert (failed["verdict"], len(server.requests), failed["calls"]["made"]) == ("fail", 30, 30)
    (rescored,) = project.sql("from runs where rescore_of is not null")
    assert (rescored["rescore_of"], failed["comparisons"][0]["old"]) == (
        baseline["run_id"],
        rescored["run_id"],
    )
    assert rescored["started_at"].isoformat() == baseline["started_at"]
    assert write(project, server, "b").run()["verdict"] == "pass"
    assert (len(server.requests), len(project.sql("from runs"))) == (30, 4)
    marks = [point["marks"] for point in project.cli("trend", "--json")]
    assert marks == [[], ["rescored"], ["dataset changed", "judge or metric changed"], ["dataset changed"]]
    # The old judge's scores are still the ones to compare with for that judge.
    assert write(project, server).run()["comparisons"][0]["old"] == baseline["run_id"]


def test_a_new_metric_is_compared_with_the_baseline_and_the_last_pass(project, server):
    write(project, server, wrong=10).run()
    last_pass = write(project, server).run()
    failed = write(project, server, wrong=10, metrics=["exact_match"]).run()
    (against,) = {finding["against"] for finding in failed["findings"]}
    assert project.cli("show", against, "--json")["rescore_of"] == last_pass["run_id"]
    assert (failed["verdict"], len(failed["comparisons"])) == ("fail", 2)


def test_the_bridge_stays_within_the_budget_and_is_not_paid_twice(project, server):
    write(project, server, wrong=20).run()
    server.requests.clear()
    prices = {"openai/b": {"input": 0, "output": 1000}}
    write(project, server, "b", prices=prices, budget=0.33)
    assert "budget" in project.cli("run", project.suite, "--direct", status=3)
    assert 20 < len(server.requests) <= 33
    done = write(project, server, "b", prices=prices, budget=1).run()
    assert (done["verdict"], len(server.requests), done["cost"]) == ("pass", 40, pytest.approx(0.4))


def test_a_baseline_that_could_not_be_rescored_is_no_ground_for_a_pass(project, server):
    write(project, server, wrong=5).run()
    server.script = lambda request: error(400, request.text) if "wrong#" in request.text else None
    assert write(project, server, "b").run()["verdict"] == "inconclusive"
    server.script = lambda request: None
    assert project.run()["verdict"] == "pass"


def test_a_rescoring_keeps_its_originals_time_and_role(project, server):
    baseline = write(project, server).run()
    failed = write(project, server, wrong=10).run()
    write(project, server, "b", metrics=["correctness", "exact_match"])
    server.requests.clear()
    assert project.cli("rescore", "latest", "--dry-run", "--json")["calls"]["planned"] == 20
    assert "contexts" in project.cli("rescore", "latest", "--metric", "faithfulness", "--direct", status=2)
    assert not server.requests

    again = project.cli("rescore", "latest", "--direct", "--json", status=1)
    first = project.cli("rescore", baseline["run_id"], "--direct", "--json")

    assert (again["rescore_of"], again["started_at"]) == (failed["run_id"], failed["started_at"])
    assert again["metrics"]["exact_match"]["mean"] == 0.5
    assert project.cli("show", "latest", "--json")["run_id"] == failed["run_id"]
    assert [found["old"] for found in project.run()["comparisons"]] == [first["run_id"]]
    deleted = project.cli("delete", failed["run_id"], "--yes", "--json")["deleted"]
    assert deleted == [failed["run_id"], again["run_id"]]


def test_a_released_versions_runs_can_be_rescored(project):
    shutil.copytree(STORES / "v1", project.store)
    (old, *_) = project.sql("from runs order by started_at")
    project.write(rows(), ["token_f1"])
    new = project.cli("rescore", old["run_id"], "--suite", project.suite, "--direct", "--json")
    texts = "select item_id, text from answers where run_id = '{}' order by all"
    assert project.sql(texts.format(new["run_id"])) == project.sql(texts.format(old["run_id"]))
    assert (new["suite"], new["metrics"]["token_f1"]["scored"] > 0) == (old["suite"], True)


def test_a_last_pass_that_could_not_be_rescored_is_no_ground_for_a_pass(project, server):
    write(project, server, wrong=20).run()
    write(project, server).run()
    judge = server.script
    server.script = lambda request: judge(request) if "wrong#" in request.text else error(400, request.text)
    unsure = write(project, server, "b", wrong=20).run()
    assert [finding["kind"] for finding in unsure["findings"]] == ["not_rescored"]
    # Rescoring makes no comparison, so it cannot clear the doubt.
    assert project.cli("rescore", "latest", "--direct", "--json", status=3)["verdict"] == "inconclusive"
    server.script = judge
    assert project.run()["verdict"] == "fail"


def test_the_bridges_verdicts_go_with_the_run_whose_answers_they_quote(project, server, monkeypatch):
    monkeypatch.setattr("ragtide.history.deleting._GRACE", 0)
    baseline = write(project, server, wrong=5).run()
    server.script = lambda request: request.verdict().replace(
        "Because.", "wrong#" * ("wrong#" in request.text)
    )
    bridging = write(project, server, "b").run()
    assert project.sql(f"select count(*) as n from calls where run_id = '{bridging['run_id']}'") == [
        {"n": 25}
    ]
    assert project.cli("rescore", baseline["run_id"], "--dry-run", "--json")["calls"]["planned"] == 0
    listed = {run["rescore_of"] for run in project.cli("runs", "--json")}
    assert listed == {None, baseline["run_id"]}
    assert f"rescoring of {baseline['run_id']}" in project.cli("runs", env={"COLUMNS": "200"})

    project.cli("delete", baseline["run_id"], "--yes")

    assert project.holding("wrong#") == []
    assert project.cli("run", project.suite, "--dry-run", "--json")["calls"]["planned"] == 0


def test_a_baseline_on_which_the_system_failed_at_times_is_still_rescored(project, server):
    server.script = lambda request: error(400, request.text) if "Question 1?" in request.text else None
    sections = {"generator": server.section(), "gate": {}}
    project.write(rows()[:8], ["exact_match"], **sections)
    project.cli("baseline", project.run()["run_id"])
    server.script = lambda request: None
    assert project.write(rows()[:8], ["token_f1"], **sections).run()["verdict"] == "pass"
