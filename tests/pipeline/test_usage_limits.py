import asyncio

import pytest
from aiohttp import web
from support.samples import answered
from support.stand_in import error

RUN = ("run", "ragtide.toml", "--direct", "--json")
COUNTS = {"input_tokens": "usage.read", "output_tokens": "usage.written"}
PRICES = {"http": {"input": 1e4, "output": 1e5}}


def number(request):
    return int(request.body["q"].split()[1][:-1])


def reply(request, **usage):
    return web.json_response({"answer": f"Fact {number(request)}.", "usage": usage})


@pytest.fixture
def suite(project, server):
    server.script = lambda request: reply(request, read=100, written=10 * (number(request) + 1))

    def write(limits=None, count=2, prices=PRICES, **settings):
        generator = {"model": "http", "url": server.url, "body": {"q": "${question}"}} | settings
        gate = {"gate": {"max": limits}} if limits else {}
        project.write(
            answered(count, answer=None), ["exact_match"], generator=generator, prices=prices, **gate
        )

    return write


def kinds(summary):
    return [(finding["kind"], finding["metric"]) for finding in summary["findings"]]


def test_an_own_systems_cost_is_unknown_without_tokens_or_a_price(project, suite):
    for settings, cost in [({}, None), (COUNTS | {"prices": {}}, None), (COUNTS, 5)]:
        suite(**settings)
        assert project.cli(*RUN)["cost"] == cost


def test_the_cost_of_an_item_is_gated_and_never_passes_unmeasured(project, server, suite):
    suite({"cost_per_item": 2.5}, **COUNTS)
    assert project.cli(*RUN)["system"]["cost_per_item"] == 2.5
    summary = project.cli(*RUN, "--set", "gate.max.cost_per_item=2.4", status=1)
    assert kinds(summary) == [("limit", "cost_per_item")] and summary["report"]
    server.script = lambda request: reply(request, **({"read": 1, "written": 1} if number(request) else {}))
    assert kinds(project.cli(*RUN, status=3)) == [("unmeasured", "cost_per_item")]


def test_a_budget_stops_an_own_system(project, server, suite):
    suite(count=20, **COUNTS)
    server.script = lambda request: reply(request, read=1000, written=100)
    assert "budget of 100" in project.cli(*RUN, "--set", "budget=100", status=3)
    assert len(server.requests) == 5


def test_a_slow_tail_fails_and_a_failed_call_may_have_been_slow(project, server, suite):
    suite({"latency_p50": 1e-6, "latency_p95": 600}, count=20)
    assert kinds(project.cli(*RUN, status=1)) == [("limit", "latency_p50")]
    suite({"latency_p50": 600, "latency_p95": 600}, count=20)
    server.script = lambda request: reply(request) if number(request) else error(422)
    assert kinds(project.cli(*RUN, status=3)) == [("limit_in_doubt", "latency_p95")]


def test_a_try_that_timed_out_counts_as_latency(project, server, suite):
    suite({"latency_p50": 0.3}, count=1, timeout=0.3)
    server.script = lambda request: reply(request) if len(server.requests) > 1 else asyncio.Event().wait()
    assert kinds(project.cli(*RUN, status=1)) == [("limit", "latency_p50")]


@pytest.mark.parametrize(
    ("limits", "settings", "expected"),
    [
        ({"cost_per_item": 1}, {}, "reports no tokens"),
        ({"cost_per_item": 1}, COUNTS | {"prices": {}}, 'the price of "http" is unknown'),
        ({"latency_p99": 3}, {}, 'Did you mean "latency_p9'),
        ({"latency_p50": 3}, {"input_tokens": "a"}, "needs both"),
    ],
)
def test_a_limit_that_cannot_be_measured_is_refused(project, server, suite, limits, settings, expected):
    suite(limits, **settings)
    assert expected in project.cli(*RUN, status=2)
    assert not server.requests


def test_a_datasets_own_answers_have_no_latency(project):
    project.write(answered(1), ["exact_match"], gate={"max": {"latency_p95": 3}})
    assert "the suite calls none" in project.cli(*RUN, status=2)
