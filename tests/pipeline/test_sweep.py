"""`ragtide sweep`, from the grid to the stored leaderboard."""

import re
import tomllib
from collections import Counter
from pathlib import Path
from unittest.mock import Mock

import pytest
from support.fake_bedrock import passage
from support.paths import DOCS
from support.stand_in import completion, error

from ragtide.errors import Stopped
from ragtide.records import KbState
from ragtide.report.sweep_text import to_paste, value_text

COUNT = 60
MODELS = "generator.model=openai/poor,openai/good,openai/dear"
PRICES = {
    f"openai/{name}": {"input": price, "output": 0}
    for name, price in (("poor", 1), ("good", 2), ("dear", 9), ("judge", 50))
}


def answer(request):
    """The poor model is wrong on odd questions, and the judge fails the answers that say "wrong"."""
    if request.path.endswith("hook"):
        return None
    if request.schema:
        return request.verdict(-1 if "wrong#" in request.text else 0)
    number = int(re.findall(r"code(\d+)\?", request.text)[-1])
    return "wrong#" if request.body["model"] == "poor" and number % 2 else f"value{number}"


@pytest.fixture
def shop(project, server):
    def write(**sections):
        rows = [{"id": n, "question": f"What is code{n}?", "reference": f"value{n}"} for n in range(COUNT)]
        usual = {
            "retriever": {"path": "docs.jsonl"},
            "generator": server.section(model="openai/poor"),
            "judge": server.section(model="openai/judge"),
            "prices": PRICES,
        }
        return project.write(rows, ["correctness", "helpfulness"], **usual | sections)

    project.file("docs.jsonl", [{"id": n, "text": f"value{n} belongs to {n}."} for n in range(COUNT)])
    server.script = answer
    return write


def sweep(project, *options, metric="correctness", status=0):
    varied = [part for option in options for part in (("--vary", option) if "=" in option else (option,))]
    return project.cli("sweep", project.suite, *varied, "--for", metric, "--direct", "--json", status=status)


def test_the_cheapest_of_the_best_is_adopted_and_nothing_shared_is_paid_twice(project, server, shop):
    before = shop(gate={}, notify={"webhook": f"{server.url}/hook"}).run()
    server.requests.clear()
    options = MODELS, "retriever.top_k=5,10,500"
    forecast = sweep(project, *options, "--dry-run")
    assert not server.requests

    found = sweep(project, *options)

    assert (found["best"], found["better"]) == (
        {"generator.model": "openai/good", "retriever.top_k": 5},
        True,
    )
    assert tomllib.loads(found["toml"]) == {"generator": {"model": "openai/good"}, "retriever": {"top_k": 5}}
    assert found["gain"]["low"] < 0.5 < found["gain"]["high"] and "too few" in found["notices"][0]
    assert (len(found["skipped"]), found["evaluations"], forecast["evaluations"]) == (3, 240, 240)
    assert max(Counter(request.content for request in server.requests).values()) == 1
    assert not any(request.path.endswith("hook") for request in server.requests)
    costs = {row["values"]["generator.model"]: row["cost_per_item"] for row in found["settings"]}
    assert costs == pytest.approx({"openai/poor": 1e-4, "openai/good": 2e-4, "openai/dear": 9e-4})
    assert {row["values"]["generator.model"] for row in found["settings"] if not row["frontier"]} == {
        "openai/dear"
    }
    assert [row["mean"] > 0.3 for row in found["contributions"]] == [True, True, False]
    assert found["cost"] == pytest.approx(
        sum(PRICES[f"openai/{r.body['model']}"]["input"] for r in server.requests) / 1e4
    )

    assert project.sql("select count(*) as n from sweep_scores") == [{"n": 240}]
    assert "Adopt generator.model = openai/good" in Path(found["report"]).read_text("utf-8")
    assert "Left early" in project.cli("show", found["run_id"]) and "sweep" in project.cli("runs")
    assert "is a sweep" in project.cli("baseline", found["run_id"], status=2)
    assert {point["run_id"] for point in project.cli("trend", "--json")} == {before["run_id"]}
    assert project.cli("show", "--json")["run_id"] == before["run_id"]
    latest_scores = re.findall(r"```sql\n(.*?)```", (DOCS / "queries.md").read_text("utf-8"), re.DOTALL)[0]
    assert project.sql(latest_scores)
    after = project.run({"generator.model": "openai/good"})
    assert [one["old"] for one in after["comparisons"]] == [before["run_id"]]
    differing = project.cli("compare", before["run_id"], "latest", "--json")["settings"]
    assert differing == [{"key": "generator.model", "old": "openai/poor", "new": "openai/good"}]


def test_a_limit_or_failing_calls_rule_a_setting_out(project, server, shop):
    def flaky(request):
        is_dropped = request.body["model"] == "good" and re.search(r"code\d*[13]\?", request.text)
        return error(400, request.text) if is_dropped else answer(request)

    server.script = flaky
    found = sweep(shop(gate={"max": {"cost_per_item": 5e-4}}), MODELS)
    kinds = {
        row["values"]["generator.model"]: (row["ruled_out"] or {}).get("kind") for row in found["settings"]
    }
    assert kinds == {"openai/poor": None, "openai/good": "failures", "openai/dear": "limit"}
    assert (found["best"], found["better"]) == ({"generator.model": "openai/poor"}, False)
    assert found["conclusion"].startswith("No setting is shown to be better")


def test_a_stopped_sweep_keeps_to_one_budget_and_goes_on_with_another_grid(project, server, shop):
    assert "budget" in sweep(shop(budget=0.1), "generator.model=openai/good", status=3)
    assert sum(PRICES[f"openai/{r.body['model']}"]["input"] for r in server.requests) / 1e4 <= 0.1
    assert sweep(shop(budget=10), MODELS)["better"]
    assert max(Counter(request.content for request in server.requests).values()) == 1


def test_own_systems_get_each_setting_and_a_lower_score_can_be_the_better(project):
    project.file(
        "app.py",
        "def search(question, top_k):\n"
        "    open('calls', 'a').write(f'{question}{top_k}\\n')\n"
        "    return ['passage'] * top_k\n"
        "def terse(question, contexts):\n    return 'x' * (9 - len(contexts))\n"
        "def wordy(question, contexts):\n    return 'x' * (10 - len(contexts))\n"
        "from ragtide import metric\n"
        "@metric(higher_is_better=False)\n"
        "def length(answer):\n    return len(answer) / 10\n",
    )
    project.write(
        [{"question": f"Q{n}?"} for n in range(40)],
        ["length"],
        retriever={"kind": "python", "function": "app:search", "top_k": 1},
        generator={"model": "python", "function": "app:wordy"},
        dimensions={"length": {"type": "python", "function": "app:length"}},
        sweep={
            "for": "length",
            "retriever": {"top_k": [1, 3]},
            "generator.function": ["app:wordy", "app:terse"],
        },
    )
    found = project.cli("sweep", project.suite, "--direct", "--json")
    assert (found["best"], found["better"]) == (
        {"retriever.top_k": 3, "generator.function": "app:terse"},
        True,
    )
    assert [row["mean"] for row in found["settings"]] == pytest.approx([0.6, 0.7, 0.8, 0.9])
    assert found["gain"]["mean"] == pytest.approx(0.3)
    assert max(Counter((project.folder / "calls").read_text().split()).values()) == 1


@pytest.mark.parametrize(
    ("option", "metric", "expected"),
    [
        ("judge.model=openai/a,openai/b", "correctness", "cannot vary"),
        ("dataset=a.jsonl,b.jsonl", "correctness", "cannot vary"),
        ("generator.rate=1,2", "correctness", "changes no answer"),
        ("retriever.topk=1,2", "correctness", 'Did you mean "top_k"'),
        ("retriever.top_k=5", "correctness", "what the suite has already"),
        ("generator.extra_body.day=2026-01-01", "correctness", "in quotes"),
        ("retriever.top_k=", "correctness", "KEY=A,B,C"),
        ("retriever.path=nowhere", "correctness", "no such folder"),
        ("retriever.top_k=1,2", "corectness", 'Did you mean "correctness"'),
        ("retriever.top_k=1,2", "mrr", "gold_ids"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_call(project, server, shop, option, metric, expected):
    assert expected in sweep(shop(), option, metric=metric, status=2)
    assert not server.requests


def test_odd_settings_leave_the_others_racing_and_the_report_clear(project, server, shop):
    def picky(request):
        if request.body["model"] == "dear":
            return error(400, "No such parameter.")
        return answer(request) if request.schema else completion(answer(request), "length")

    server.script = picky
    prompts = [f"{'Be kind. ' * 5}{word} ${{contexts}} {'Be exact. ' * 3}${{question}}" for word in "AB"]
    vary = {
        "generator.model": ["openai/dear", "openai/judge"],
        "generator.prompt": prompts,
        "generator.base_url": [server.section()["base_url"], server.url.replace("//", "//me:hunter2@"), 5],
    }
    found = project.cli("sweep", shop(sweep={"for": "correctness"} | vary).suite, "--direct", "--json")

    assert (found["best"]["generator.model"], found["better"]) == ("openai/judge", True)
    refused = [row["ruled_out"] for row in found["settings"] if row["ruled_out"]]
    assert len(refused) == 2 and "No such parameter" in refused[0]["reason"]
    assert [sum(words in text for text in found["notices"]) for words in ("its own", "cut off")] == [1, 1]
    assert len(found["skipped"]) == 8 and "hunter2" not in str(project.sql("select details from runs"))
    assert value_text(prompts[0]) != value_text(prompts[1])
    assert all(prompt in Path(found["report"]).read_text("utf-8") for prompt in prompts)


def test_a_cheaper_winner_that_lost_on_new_questions_is_not_offered():
    found = {"better": False, "cheaper": True, "doubt": None, "toml": 'url = "?k=[hash 01234567]"'}
    assert to_paste(found | {"gain": {"mean": -0.1}}) is None
    assert "Put yours back" in to_paste(found | {"gain": {"mean": 0.0}})


def test_the_datasets_answers_and_a_folder_without_its_gold_ids_are_not_swept(project):
    project.file("docs/a.md", "Text.")
    project.file("other/b.md", "Text.")
    rows = [{"question": f"Q{n}?", "answer": "A.", "reference": "A.", "gold_ids": ["a.md"]} for n in range(4)]
    project.write(rows, ["token_f1"], retriever={"path": "docs"})
    assert "no setting changes" in sweep(project, "retriever.top_k=1,2", metric="token_f1", status=2)
    assert "no setting to compare" in sweep(project, "retriever.path=other", metric="mrr", status=2)


def test_a_stopped_sweep_searches_a_knowledge_base_again_if_it_has_changed(project, bedrock, monkeypatch):
    first, second, synced = "KBAAAAAAAA", "KBBBBBBBBB", set()

    def search(name, parameters):
        if name == "Retrieve":
            source = "gold" if parameters["knowledgeBaseId"] in synced else "other"
            # The longer passages settle the first sweep's tie, which chance in the latency would otherwise.
            text = "Text." if parameters["knowledgeBaseId"] == first else "A longer text."
            return {"retrievalResults": [passage(text, f"s3://kb/{source}.md")]}

    bedrock.script = search
    project.write(
        [{"question": f"Q{n}?", "gold_ids": ["s3://kb/gold.md"]} for n in range(10)],
        ["mrr"],
        retriever={"kind": "bedrock", "knowledge_base": first, "rate": 1000},
    )
    with monkeypatch.context() as patch:
        patch.setattr("ragtide.tasks.publish_sweep.commit", Mock(side_effect=Stopped("Stopped.")))
        sweep(project, f"retriever.knowledge_base={second}", metric="mrr", status=3)
    synced.add(second)
    monkeypatch.setattr(
        "ragtide.systems.kb_state._ingestion_state",
        lambda own: KbState("v", busy=own.knowledge_base in synced),
    )

    found = sweep(project, f"retriever.knowledge_base={second}", metric="mrr")

    assert [row["mean"] for row in found["settings"]] == [1, 0]
    assert Counter(call["knowledgeBaseId"] for call in bedrock.calls("Retrieve")) == {first: 10, second: 17}


def test_a_large_grid_is_sampled_by_the_seed(project, shop):
    from ragtide.tasks.sweep_setup import plan

    def drawn(seed):
        vary = {"retriever.top_k": list(range(1, 51)), "retriever.chunk_size": list(range(100, 200))}
        _, grid = plan(shop().suite, {"sweep": {"for": "token_f1", "vary": vary}, "sample.seed": seed}, None)
        return [setting.values for setting in grid.settings]

    first = drawn(0)
    assert len(first) == 82 and first == drawn(0) != drawn(1)
