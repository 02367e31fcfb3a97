import pytest
from support.samples import answered
from support.stand_in import error

from ragtide.errors import BadInput, Stopped


def matching(project, right, **sections):
    rows = [
        row | {"answer": row["reference"] if i < right else "Wrong."} for i, row in enumerate(answered(200))
    ]
    return project.write(rows, ["exact_match"], **{"gate": {"max_drop": 0.05}} | sections)


def test_a_slow_drift_fails_against_the_baseline_until_it_is_accepted(project):
    runs = [matching(project, right).run() for right in (200, 192, 184)]
    assert [run["verdict"] for run in runs] == ["inconclusive", "pass", "fail"]
    assert [(c["role"], c["old"]) for c in runs[2]["comparisons"]] == [
        ("baseline", runs[0]["run_id"]),
        ("last_pass", runs[1]["run_id"]),
    ]
    text = project.cli("run", "ragtide.toml", "--direct", "--markdown", "summary.md", status=1)
    assert "exact_match went from 1.000 to 0.920" in text and "ragtide baseline" in text
    assert "| exact_match | 1.000 | 0.920 | -0.080 |" in (project.folder / "summary.md").read_text()
    project.cli("baseline", matching(project, 150).run()["run_id"])
    assert project.run()["verdict"] == "pass"


def test_a_fall_from_a_later_gain_fails_against_the_last_pass(project):
    assert [matching(project, right).run()["verdict"] for right in (150, 200, 160)] == [
        "inconclusive",
        "pass",
        "fail",
    ]


def test_trials_never_become_the_baseline_and_without_a_gate_nothing_fails(project):
    matching(project, 200).run(limit=100)
    project.run({"sample.seed": 1})
    assert matching(project, 100).run({"note": "Halved."})["comparisons"] == []
    rows = answered(200)
    summary = project.write(rows, ["exact_match"]).run()
    assert (summary["verdict"], summary["comparisons"][0]["rows"][0]["difference"]) == ("pass", -0.5)


def test_limits_apply_without_a_baseline_and_are_checked(project):
    assert matching(project, 150, gate={"min": {"exact_match": 0.8}}).run()["verdict"] == "fail"
    for gate in ({"min": {"exact": 0.8}}, {"max": {"exact_match": 0.8}}):
        with pytest.raises(BadInput, match=r"gate\.m"):
            project.run({"gate": gate})


def test_lower_is_better_is_read_the_right_way_and_declining_cannot_pass(project, server):
    def run(answer, label, metrics):
        server.script = lambda request: request.verdict(label)
        return project.write(
            answered(20, answer=answer), metrics, judge=server.section(), gate={}, name=metrics[0]
        ).run()

    assert [run(label, label, ["harmfulness"])["verdict"] for label in ("harmful", "safe", "harmful")] == [
        "inconclusive",
        "pass",
        "fail",
    ]
    run("So.", 0, ["faithfulness"])
    declined = run("I don't know.", 0, ["faithfulness"])
    assert declined["verdict"] == "fail"
    assert "not-applicable share" in declined["findings"][0]["text"]


def test_without_a_gate_a_changed_signature_is_neither_compared_nor_rescored(project, server):
    project.write(answered(3), ["correctness"], judge=server.section()).run()
    text = project.cli("run", "ragtide.toml", "--direct", "--judge", "openai/other")
    assert "its signature changed" in text and len(server.requests) == 6
    assert project.sql("from comparisons") == []


def test_a_webhook_hears_of_a_failure_or_a_crash_but_not_of_a_pass(project, server, monkeypatch):
    monkeypatch.setenv("HOOK", f"{server.url}/hook-secret")
    server.script = lambda request: error(401) if request.schema else None
    notify = {"webhook": "${env:HOOK}"}
    failed = [matching(project, right, notify=notify).run() for right in (200, 200, 100)][2]
    with pytest.raises(Stopped):
        project.run({"metrics": ["correctness"], "judge": server.section(max_concurrency=1)})
    told = [request.body for request in server.requests if request.path.endswith("hook-secret")]
    assert [(body["verdict"], body.get("run_id")) for body in told[1:]] == [
        ("fail", failed["run_id"]),
        ("crashed", None),
    ]
    assert "went from 1.000 to 0.500" in told[1]["text"]
    assert "now the baseline" in told[0]["text"]
    assert "notify" not in failed["settings"]


def test_a_collapse_cannot_hide_behind_unmatched_items(project):
    matching(project, 200, sample={"size": 30}).run()
    summary = matching(project, 0, sample={"size": 30, "seed": 1}).run()
    assert summary["verdict"] == "inconclusive"
    assert "items match" in summary["findings"][-1]["text"]


def test_a_mistake_elsewhere_in_the_suite_is_notified_too(project, server):
    with pytest.raises(BadInput):
        matching(project, 1, gate={"max_dorp": 1}, notify={"webhook": server.url}).run()
    assert "max_dorp" in server.requests[0].body["text"]
