import pytest
from support.samples import answered
from support.stand_in import error

PRICES = {"openai/stand-in": {"input": 1000, "output": 1000}}
TONE = {"type": "llm_label", "prompt": "Polite? ${output}", "pass_labels": ["Yes"], "fail_labels": ["No"]}


def tried(project, *arguments, status=0):
    return project.cli("dimensions", "try", *arguments, "--json", status=status)


def test_a_verdict_is_paid_for_once_across_tries_and_runs_and_goes_with_its_run(project, server, monkeypatch):
    rows = answered(30)
    rows[7]["category"] = "rare"
    project.write(rows, ["fuzzy"], judge=server.section(), prices=PRICES, dimensions={"tone": TONE})
    run = project.run()["run_id"]
    estimate = tried(project, "tone", "--dry-run")
    assert (estimate["calls"], estimate["reused"], server.requests) == (10, 0, [])
    assert estimate["cost"] > 0
    server.script = lambda request: error(400, "no") if "Answer 7." in request.text else request.verdict("No")
    first = tried(project, "tone")
    outcomes = {row["item_id"]: (row["status"], row["label"], row["value"]) for row in first["results"]}
    assert outcomes.pop("q7") == ("failed", None, None)
    assert list(outcomes.values()) == [("scored", "No", 0)] * 9
    assert first["cost"] == pytest.approx(9 * 0.11)
    server.script = lambda request: request.verdict("Yes")
    server.requests.clear()
    second = tried(project, "tone", "-n", 12)
    assert [row["item_id"] for row in second["results"][:10]] == [row["item_id"] for row in first["results"]]
    assert (second["calls"], second["reused"], len(server.requests)) == (3, 9, 3)
    assert "3 of 12 scored answers pass" in project.cli("dimensions", "try", "tone", "-n", 12)
    assert len(project.cli("runs", "--json")) == 1
    later = project.run({"metrics": ["tone"]})["run_id"]
    assert len(server.requests) == 3 + 18
    assert tried(project, "tone", "-n", 20)["calls"] == 0
    monkeypatch.setattr("ragtide.history.deleting._GRACE", 0)
    project.cli("delete", run, later, "--yes")
    assert not project.holding("Because.")


def test_a_try_takes_a_file_or_the_library_and_keeps_to_the_budget(project, server):
    sections = {"judge": server.section(), "embedder": server.section(), "prices": PRICES, "budget": 0.5}
    project.write(answered(12), ["fuzzy"], **sections).run()
    project.file("near.toml", 'type = "similarity"\nalgorithm = "cosine"')
    assert [row["value"] for row in tried(project, "near.toml", "-n", 2)["results"]] == pytest.approx(
        [0.5] * 2
    )
    project.file("mood.toml", 'preset = "sentiment"')
    project.cli("dimensions", "add", "mood.toml")
    server.requests.clear()
    assert "budget of 0.5" in tried(project, "mood", status=3)
    assert len(server.requests) * 0.11 <= 0.5
    assert "price of" in tried(project, "mood", "--judge", "openai/other", status=2)


def test_a_tried_turn_is_judged_with_its_conversation_so_far(project, server):
    dimensions = {"tone": TONE | {"prompt": "${messages} ${output}"}}
    project.write(
        answered(6, conversation_id="c"), ["tone"], judge=server.section(), dimensions=dimensions
    ).run()
    assert "Question 0?" in max((request.text for request in server.requests), key=len)
    assert tried(project, "tone", "-n", 3, "--dry-run")["reused"] == 3
