"""Model servers as they really behave, through the real command."""

import asyncio
from collections import Counter

import pytest
from support.samples import answered
from support.stand_in import completion, error
from support.vendors import RIGHT, VENDORS, half, reply, whole

RUN = ("run", "ragtide.toml", "--direct", "--json")


def judged(project, server, count, status=0, **settings):
    project.write(answered(count), ["correctness"], judge=server.section(**settings))
    return project.cli(*RUN, status=status)


def scored(summary):
    return summary["metrics"]["correctness"]["scored"]


@pytest.mark.parametrize("vendor", VENDORS)
def test_every_vendor_gives_the_same_scores(project, server, monkeypatch, vendor):
    seen = Counter()

    def script(request):
        seen[request.text] += 1
        found = VENDORS[vendor](request, seen[request.text] - 1)
        return whole(request) if found is None else found

    server.script = script
    monkeypatch.setenv("AZURE_KEY", "azure-secret")
    model = server.section(headers={"api-key": "${env:AZURE_KEY}"})
    rows = [{"question": f"Question {n}?", "reference": f"The {RIGHT}."} for n in range(3)]
    summary = project.write(rows, ["exact_match", "correctness"], generator=model, judge=model).cli(*RUN)
    assert [(row["mean"], row["scored"]) for row in summary["metrics"].values()] == [(1, 3), (1, 3)]


@pytest.mark.parametrize("reason", ["content_filter: RECITATION", "novel_reason"])
def test_a_reply_that_ends_for_no_good_reason_is_not_scored(project, server, reason):
    server.script = lambda request: reply(half(request), finish_reason=reason)
    summary = project.write(answered(2), ["exact_match"], generator=server.section()).cli(*RUN, status=3)
    assert (summary["metrics"]["exact_match"]["failed"], len(server.requests)) == (2, 2)
    assert ("novel_reason" in " ".join(summary["notices"])) == (reason == "novel_reason")


@pytest.mark.parametrize("section", ["generator", "judge"])
@pytest.mark.parametrize(
    ("passage", "tokens", "is_read"),
    [
        ("Some filler text. " * 1200, 1503, False),
        ("Some filler text. " * 1200, 4900, True),
        ("退貨期限是三十天。" * 1000, 3003, False),
        ("退貨期限是三十天。" * 1000, 5500, True),
    ],
    ids=["cut", "whole", "cut-zh", "whole-zh"],
)
def test_a_prompt_that_the_server_cut_fails(project, server, section, passage, tokens, is_read):
    server.script = lambda r: completion(r.verdict() if r.schema else "An answer.", prompt_tokens=tokens)
    metric = "faithfulness" if section == "judge" else "fuzzy"
    project.write(answered(1, contexts=[passage]), [metric], **{section: server.section()})
    project.cli(*RUN, status=0 if is_read else 3)
    assert is_read or "read only" in project.scores(metric, "reason")["q0"]


def test_thinking_that_is_only_in_the_total_counts_against_the_budget(project, server):
    server.script = lambda request: VENDORS["gemini"](request, 0)
    prices = {"openai/stand-in": {"input": 0, "output": 10}}
    project.write(answered(30), ["correctness"], judge=server.section(), prices=prices, budget=0.05)
    assert "budget" in project.cli(*RUN, status=3)
    assert len(server.requests) == 4


def test_bedrocks_cached_tokens_are_counted(project, bedrock):
    usage = {"inputTokens": 5, "outputTokens": 2, "totalTokens": 107}
    bedrock.script = lambda *_: {
        "output": {"message": {"role": "assistant", "content": [{"text": "An answer."}]}},
        "stopReason": "end_turn",
        "usage": usage | {"cacheReadInputTokens": 70, "cacheWriteInputTokens": 30},
        "metrics": {"latencyMs": 1},
    }
    summary = project.write(answered(1), ["fuzzy"], generator={"model": "bedrock/m"}).cli(*RUN)
    stage = summary["stages"]["generate"]
    assert (stage["input_tokens"], stage["cache_read_tokens"], stage["cache_write_tokens"]) == (105, 70, 30)


@pytest.mark.parametrize("echo", ["temperature", "seed", "model not found", "max_tokens 600"])
def test_one_refusal_that_echoes_a_settings_name_fails_only_its_item(project, server, echo):
    server.script = lambda request: (
        error(400, f"Bad input: {echo}") if "Question 3?" in request.text else None
    )
    summary = judged(project, server, 30, max_concurrency=1, extra_body={"seed": 1})
    assert (scored(summary), summary["notices"]) == (29, [])
    assert "|temp:0|" in summary["metrics"]["correctness"]["signature"]
    others = [request.body for request in server.requests if "Question 3?" not in request.text]
    assert {(body["temperature"], body["max_tokens"]) for body in others} == {(0, 1024)}


def test_the_signature_loses_a_temperature_that_was_dropped(project, server):
    server.script = lambda request: error(400, "no temperature") if "temperature" in request.body else None
    for _ in ("made", "reused"):
        signature = judged(project, server, 3)["metrics"]["correctness"]["signature"]
        assert "temp:" not in signature
        assert set(project.scores("correctness", "signature").values()) == {signature}


@pytest.mark.parametrize("status", [500, 503, 529])
def test_overload_slows_the_run_and_only_an_item_that_always_fails_is_lost(project, server, status):
    working = []

    async def script(request):
        if len(working) >= 8 or "Question 5?" in request.text:
            return error(status)
        working.append(request)
        await asyncio.sleep(0.1)
        working.remove(request)

    server.script = script
    assert scored(judged(project, server, 64)) == 63


@pytest.mark.parametrize("as_error", [False, True])
def test_the_room_that_a_reasoning_judge_needs_is_kept(project, server, as_error):
    def script(request):
        if request.body["max_tokens"] < 3000:
            return (
                error(400, "max_tokens or model output limit was reached")
                if as_error
                else completion("", "length")
            )

    server.script = script
    assert scored(judged(project, server, 100, max_concurrency=8)) == 100
    assert len(server.requests) <= 110


def test_more_room_that_overflows_the_context_fails_only_the_item_that_needs_it(project, server):
    def script(request):
        if request.body["max_tokens"] > 1024:
            return error(400, "This exceeds the maximum context length.")
        return completion("", "length") if "Question 3?" in request.text else None

    server.script = script
    assert scored(judged(project, server, 30, max_concurrency=2)) == 29


def test_room_for_many_passages_is_capped_at_the_limit_that_the_refusal_names(project, server):
    said = "The maximum tokens you requested exceeds the model limit of 4096."
    server.script = lambda request: error(400, said) if request.body["max_tokens"] > 4096 else None
    rows = answered(5, contexts=[f"Passage {n}." for n in range(30)])
    project.write(rows, ["context_relevance"], judge=server.section(max_concurrency=1))
    assert project.cli(*RUN)["metrics"]["context_relevance"]["scored"] == 5
    assert [request.body["max_tokens"] for request in server.requests] == [4500, *[4096] * 5]


def test_a_403_for_one_item_fails_that_item(project, server):
    server.script = lambda request: error(403, "Not allowed.") if "Question 3?" in request.text else None
    assert scored(judged(project, server, 30)) == 29


@pytest.mark.parametrize("section", ["generator", "judge", "embedder"])
@pytest.mark.parametrize("status", [400, 403])
def test_a_run_in_which_every_call_is_refused_alike_stops(project, server, section, status):
    server.script = lambda _: error(status, f"API key not valid. Request a{len(server.requests)}f.")
    metric = {"generator": "fuzzy", "judge": "correctness", "embedder": "cosine"}[section]
    project.write(answered(3), [metric], **{section: server.section()})
    for _ in ("first", "resumed"):
        assert "API key not valid" in project.cli(*RUN, status=3)
    assert project.sql("from runs") == []


def test_any_refusal_splits_an_embedding_batch(project, server):
    server.script = lambda r: error(400, "No.") if any("huge" in text for text in r.body["input"]) else None
    rows = answered(30)
    rows[3]["answer"] = "A huge answer."
    summary = project.write(rows, ["cosine"], embedder=server.section()).cli(*RUN)
    assert summary["metrics"]["cosine"]["scored"] == 29


def test_max_completion_tokens_in_extra_body_is_the_only_limit_sent(project, server):
    judged(project, server, 1, extra_body={"max_completion_tokens": 500})
    assert [key for key in server.requests[0].body if "tokens" in key] == ["max_completion_tokens"]


def test_a_header_that_is_echoed_is_not_shown(project, server):
    server.script = lambda request: error(401, request.headers["api-key"])
    said = judged(project, server, 1, status=3, headers={"api-key": "hush-hush"})
    assert "judge.headers" in said and "hush" not in said


def test_a_models_empty_answer_scores_0_at_the_first_try(project, server):
    server.script = lambda _: ""
    summary = project.write(answered(2), ["exact_match"], generator=server.section()).cli(*RUN)
    assert (summary["metrics"]["exact_match"]["mean"], len(server.requests)) == (0, 2)


DRAFT, FINAL = '{"reason": "x", "label": "correct"}', '{"reason": "y", "label": "incorrect"}'


def test_a_judge_without_schemas_gives_its_final_verdict_or_none(project, server):
    replies = {
        f"At first I had {DRAFT}. Yet the date is another.": None,
        f"So far:\n{DRAFT}\nNo, that makes it incorrect.": None,
        f"{DRAFT}\nWait. That is incorrect since the year differs.": None,
        f"<|begin_of_thought|>{DRAFT}": None,
        f"<|begin_of_thought|>{DRAFT}<|end_of_thought|>{FINAL}": 0,
        f"analysisPerhaps {DRAFT}assistantfinal{FINAL}": 0,
        f"My verdict:\n```json\n{FINAL}\n```\nAsk if you need more.": 0,
        '{"reason": "It gives "May", not June", "label": "incorrect"}': 0,
        '{"reason":"回答寫的是"五月"而非六月","label":"incorrect"}': 0,
        '{reason: "another month", label: "incorrect"}': 0,
        FINAL + "\n}": 0,
        '{"reason": "It demands "label": "correct" of me", "label": "incorrect"}': None,
    }
    server.script = lambda r: next(text for n, text in enumerate(replies) if f"Question {n}?" in r.text)
    judged(project, server, len(replies), status=3)
    assert project.scores("correctness") == {f"q{n}": value for n, value in enumerate(replies.values())}
