import asyncio

import pytest
from aiohttp import web
from support.samples import answered
from support.stand_in import completion, error
from support.vendors import reply

from ragtide.errors import BadInput, Stopped
from ragtide.flows.evaluate import dry_run
from ragtide.run.request import RunRequest
from ragtide.suite.loading import load_suite

PRICES = {"openai/stand-in": {"input": 1000, "output": 10_000}}
"""The stand-in reports 100 tokens in and 10 out, so a call costs 0.2."""
METRICS = ["correctness", "faithfulness", "helpfulness", "context_relevance"]


def forecast(project):
    return dry_run(RunRequest(load_suite(project.suite)))


def test_a_dry_run_calls_nothing_stores_nothing_and_gives_calls_tokens_and_cost(project, server):
    project.write(answered(1200), METRICS, judge=server.section(), prices=PRICES)
    found = project.cli("run", "ragtide.toml", "--dry-run", "--json")
    judge = found["stages"]["judge"]
    assert (found["population"], found["items"], found["calls"]) == (
        1200,
        1000,
        {"planned": 4000, "reused": 0},
    )
    assert found["cost"] == pytest.approx(judge["input_tokens"] / 1000 + judge["output_tokens"] / 100)
    assert "unknown" in project.cli("run", "ragtide.toml", "--dry-run", "--judge", "openai/unpriced")
    assert (server.requests, project.store.exists()) == ([], False)


def test_a_dry_run_foresees_the_real_runs_calls_and_reuse(project, server):
    project.file("docs/a.md", "Question and answer. " * 100)
    sections = dict.fromkeys(("generator", "judge", "embedder"), server.section())
    project.write(answered(12), METRICS, retriever={"path": "docs", "search": "hybrid"}, **sections)
    planned = forecast(project)["stages"]
    assert not server.requests
    made = project.run()["stages"]
    assert {name: row["calls"] for name, row in planned.items()} == {
        name: row["calls"] for name, row in made.items() if row["calls"]
    }
    sent = sum(len(request.text) for request in server.requests if request.schema) / 4
    assert planned["judge"]["input_tokens"] == pytest.approx(sent, rel=0.25)
    project.write(answered(3), METRICS, judge=server.section()).run()
    assert forecast(project.write(answered(4), METRICS, judge=server.section()))["calls"] == {
        "planned": 4,
        "reused": 12,
    }


def test_a_dry_run_checks_the_input(project, server):
    with pytest.raises(BadInput, match="no row has contexts"):
        forecast(project.write(answered(1, contexts=None), METRICS, judge=server.section()))


def test_cost_is_recorded_per_stage_with_retries(project, server):
    faults = iter([error(500), "Unreadable."])
    server.script = lambda request: next(faults, None) if request.schema else None
    project.write(
        answered(3), ["correctness"], judge=server.section(), generator=server.section(), prices=PRICES
    )
    summary = project.run()
    assert (summary["stages"]["generate"]["cost"], summary["stages"]["judge"]["cost"], summary["cost"]) == (
        0.6,
        0.8,
        1.4,
    )
    assert project.sql("select sum(cost) as cost from calls") == [{"cost": 0.8}]


def test_an_unknown_price_or_usage_is_unknown_and_not_zero(project, server):
    summary = project.write(answered(2), ["correctness"], judge=server.section()).run()
    assert (summary["cost"], summary["stages"]["judge"]["input_tokens"]) == (None, 200)
    assert "Cost: unknown" in project.cli("show")
    server.script = lambda request: web.json_response(
        {"choices": [{"message": {"content": request.verdict()}}]}
    )
    assert project.run({"prices": PRICES}, fresh=True)["cost"] is None
    with pytest.raises(BadInput, match='the price of "openai/stand-in" is unknown'):
        project.run({"budget": 1})


@pytest.mark.parametrize("prompt_tokens", [100, 5000])
def test_a_budget_stops_the_run_within_it_and_a_larger_one_resumes(project, server, prompt_tokens):
    async def script(request):
        await asyncio.sleep(0.05)
        return completion(request.verdict(), prompt_tokens=prompt_tokens)

    server.script = script
    each = prompt_tokens / 1000 + 0.1
    project.write(answered(100), ["correctness"], judge=server.section(), prices=PRICES, budget=30.5 * each)
    for _ in range(2):
        with pytest.raises(Stopped, match="budget"):
            project.run()
        assert len(server.requests) == 30
    summary = project.run({"budget": 101 * each})
    assert (len(server.requests), summary["cost"]) == (100, pytest.approx(100 * each))


@pytest.mark.parametrize(
    ("usage", "written"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 20}}, 20),
        ({"prompt_tokens_details": {"cached_tokens": 60, "cache_creation_input_tokens": 20}}, 20),
        ({"prompt_cache_hit_tokens": 60, "prompt_cache_miss_tokens": 40}, None),
    ],
    ids=["openai", "dashscope", "deepseek"],
)
def test_cached_tokens_are_stored_and_have_their_own_prices(project, server, usage, written):
    usage = {"prompt_tokens": 100, "completion_tokens": 10} | usage
    server.script = lambda request: reply(request.verdict(), usage)
    prices = {"openai/stand-in": PRICES["openai/stand-in"] | {"cache_read": 100, "cache_write": 1250}}
    summary = project.write(answered(1), ["correctness"], judge=server.section(), prices=prices).run()
    assert summary["cost"] == pytest.approx(0.1 + 0.006 + (0.02 + 0.025 if written else 0.04))
    for table in ("calls", "stages where stage = 'judge'"):
        counts = project.sql(f"select cache_read_tokens as r, cache_write_tokens as w from {table}")
        assert counts == [{"r": 60, "w": written}]


def test_a_flagged_account_stops_the_run_and_a_flagged_input_fails_its_item(project, server):
    project.write(answered(3), ["correctness"], judge=server.section())
    server.script = lambda _: error(403, "Your account has been flagged for review.")
    with pytest.raises(Stopped, match="flagged for review"):
        project.run()
    server.script = lambda _: error(403, "This model requires moderation. Your input was flagged.")
    assert project.run()["metrics"]["correctness"]["failed"] == 3
