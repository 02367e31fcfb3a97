import asyncio
import time

import pytest
from support.samples import answered
from support.stand_in import StandIn, error

from ragtide.calls import retries as pool
from ragtide.errors import Stopped


def judged(project, server, count, **settings):
    return project.write(answered(count), ["correctness"], judge=server.section(**settings))


def test_calls_run_at_once_up_to_the_limit(project, server):
    async def script(_):
        await asyncio.sleep(0.2)

    server.script = script
    judged(project, server, 30, max_concurrency=10).run()
    assert server.peak == 10


def test_a_throttling_judge_slows_the_run_and_loses_nothing(project, server):
    working = []

    async def script(request):
        if len(working) >= 2:
            return error(429, headers={"Retry-After": "1"})
        working.append(request)
        await asyncio.sleep(0.05)
        working.remove(request)

    server.script = script
    # The run takes longer than the timeout, so time in the queue cannot be counted towards it.
    summary = judged(project, server, 40, timeout=0.9).run()
    assert (summary["metrics"]["correctness"]["scored"], summary["calls"]["made"]) == (40, 40)
    assert len(server.requests) < 120


def test_retry_after_is_honoured(project, server):
    times = []
    server.script = lambda _: (
        times.append(time.monotonic())
        or (error(429, headers={"retry-after-ms": "900"}) if len(times) == 1 else None)
    )
    judged(project, server, 1).run()
    assert times[1] - times[0] >= 0.9


def test_endless_throttling_stops_the_run(project, server, monkeypatch):
    monkeypatch.setattr(pool, "MAX_THROTTLED_SECONDS", 1)
    server.script = lambda _: error(429)
    with pytest.raises(Stopped, match="admits no calls"):
        judged(project, server, 5).run()


def test_a_retry_sends_the_same_request_and_its_tokens_count(project, server):
    faults = iter([error(500), "Sorry, I can't assess this.", ""])
    server.script = lambda _: next(faults, None)
    summary = judged(project, server, 1).run()
    assert summary["metrics"]["correctness"]["mean"] == 1
    assert [request.body for request in server.requests] == [server.requests[0].body] * 4
    assert summary["stages"]["judge"]["input_tokens"] == 300


@pytest.mark.parametrize(("failing", "verdict"), [(1, "pass"), (2, "inconclusive")])
def test_over_five_percent_failed_is_inconclusive(project, server, failing, verdict):
    server.script = lambda r: error(400) if any(f"Question {i}?" in r.text for i in range(failing)) else None
    summary = judged(project, server, 20).run()
    assert (summary["verdict"], summary["metrics"]["correctness"]["mean"]) == (verdict, 1)


@pytest.mark.parametrize(
    ("status", "message", "expected"),
    [
        (401, "Incorrect API key: sk-very-secret", "refuses the key. Check OPENAI_API_KEY"),
        (404, "no such route", "was not found"),
        (400, "The model `x` does not exist", "was not found"),
        (429, "insufficient_quota", "billing"),
        (400, "Arrearage", "billing"),
        (400, "something odd", "calls in a row"),
        (503, "upstream is down", "calls in a row"),
    ],
)
def test_an_endpoint_that_serves_nobody_stops_the_run(
    project, server, monkeypatch, status, message, expected
):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-very-secret")
    server.script = lambda _: error(status, message)
    with pytest.raises(Stopped, match=expected) as stop:
        judged(project, server, 1000, max_concurrency=4, api_key_env="OPENAI_API_KEY").run()
    assert len({request.text for request in server.requests}) < 150
    assert server.requests[0].headers["Authorization"] == "Bearer sk-very-secret"
    assert "very-secret" not in str(stop.value)
    assert project.sql("from runs") == []


def test_an_endpoint_that_never_answers_stops_the_run(project, server):
    server.script = lambda _: asyncio.sleep(60)
    with pytest.raises(Stopped, match="does not answer"):
        judged(project, server, 500, timeout=0.3).run()
    assert len(server.requests) < 150


@pytest.mark.parametrize(
    "said",
    [
        "Allocated quota exceeded: insufficient_quota",
        "Too many tokens, please wait",
        "free tier: 20 a minute",
    ],
)
def test_a_rate_limit_in_any_words_is_waited_out(project, server, said):
    faults = iter([error(429, said)])
    server.script = lambda _: next(faults, None)
    assert judged(project, server, 1).run()["verdict"] == "pass"


def test_a_judge_that_is_down_stops_the_run_and_the_answers_are_kept(project, server):
    down = StandIn()
    down.close()
    project.write(answered(10), ["correctness"], generator=server.section(), judge=down.section())
    assert "cannot be reached" in project.cli("run", "ragtide.toml", "--direct", status=3)
    (stopped,) = project.cli("runs", "--json")
    assert (stopped["status"], stopped["progress"]) == (
        "stopped",
        {"stage": "judge", "answers": 10, "verdicts": 0},
    )
    up = StandIn()
    summary = project.run({"judge": up.section(model="openai/corrected", max_concurrency=3)})
    up.close()
    assert (summary["run_id"], summary["metrics"]["correctness"]["scored"]) == (stopped["run_id"], 10)
    assert len(server.requests) == 10
