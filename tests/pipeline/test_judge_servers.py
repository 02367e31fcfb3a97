"""Judges and servers that do not behave like OpenAI's."""

import asyncio
import json
import random
import shutil

import pytest
from support.samples import answered
from support.stand_in import completion, error

from ragtide.errors import Stopped
from ragtide.metrics.judged import rubric

CORRECT = '{"reason": "Same.", "label": "correct"}'


def test_an_unreadable_reply_is_retried_kept_and_left_out_of_the_mean(project, server):
    replies = {
        "Question 0": CORRECT,
        "Question 1": '{"label": "incorrect"}',
        "Question 2": "Sorry, I can't assess this.",
    }
    server.script = lambda request: next(reply for key, reply in replies.items() if key in request.text)
    row = project.write(answered(3), ["correctness"], judge=server.section()).run()["metrics"]["correctness"]
    assert (row["mean"], row["scored"], row["failed"]) == (0.5, 2, 1)
    assert [call["reply"] for call in project.sql("from calls where status = 'failed'")] == [
        replies["Question 2"]
    ] * 5


def test_a_cut_off_reply_is_asked_for_again_with_more_room(project, server):
    def script(request):
        short = request.body["max_tokens"] < 4000 or "Question 1" in request.text
        return completion(CORRECT, "length" if short else "stop")

    server.script = script
    summary = project.write(answered(2), ["correctness"], judge=server.section()).run()
    assert project.scores("correctness") == {"q0": 1, "q1": None}
    assert {request.body["max_tokens"] for request in server.requests} == {1024, 2048, 4096, 8192}
    assert "token limit" in summary["failures"][0]["reason"]


@pytest.mark.parametrize(
    ("response", "reason"),
    [
        (
            lambda: error(400, "too long", code="context_length_exceeded"),
            "too long for the model's context window",
        ),
        (lambda: completion('{"label": "unsupported"}', prompt_tokens=4096), "read only 4,096 tokens"),
    ],
)
def test_contexts_that_are_too_long_are_neither_cut_nor_sent_twice(project, server, response, reason):
    server.script = lambda _: response()
    project.write(
        answered(1, contexts=["Filler text. " * 16_000 + "Last."]), ["faithfulness"], judge=server.section()
    ).run()
    (request,) = server.requests
    assert "Last." in request.text
    assert reason in project.scores("faithfulness", "reason")["q0"]
    assert project.scores("faithfulness") == {"q0": None}


@pytest.mark.parametrize(
    ("refused", "message", "noted"),
    [
        ("temperature", "Unsupported value: 'temperature' does not support 0", "refuses temperature"),
        ("json_schema", "response_format type is unavailable", "no JSON schema"),
        ("response_format", "unknown field response_format", "no JSON schema"),
        ('"max_tokens"', "Use 'max_completion_tokens' instead", ""),
    ],
)
def test_a_default_parameter_that_the_server_refuses_is_dropped(project, server, refused, message, noted):
    server.script = lambda request: error(400, message) if refused in json.dumps(request.body) else CORRECT
    summary = project.write(answered(20), ["correctness"], judge=server.section(max_concurrency=2)).run()
    assert (summary["metrics"]["correctness"]["scored"], summary["calls"]["made"]) == (20, 20)
    assert len(server.requests) <= 24
    assert noted in " ".join(project.sql("from runs")[0]["notices"])
    assert noted in " ".join(project.run()["notices"])


def test_a_parameter_that_the_user_chose_is_not_dropped(project, server):
    server.script = lambda _: error(400, "temperature is not supported")
    with pytest.raises(Stopped, match=r'refuses "temperature". Change or remove it in \[judge\]'):
        project.write(answered(5), ["correctness"], judge=server.section(temperature=0.2)).run()


def test_a_noisy_judge_gives_the_same_scores_twice_and_noise_stays_within_the_intervals(project, server):
    rng = random.Random(0)
    server.script = lambda request: request.verdict("incorrect" if rng.random() < 0.1 else "correct")
    project.write(answered(50), ["correctness"], judge=server.section())
    first, second, fresh = (project.run(fresh=fresh) for fresh in (False, False, True))
    assert first["metrics"] == second["metrics"]
    assert first["metrics"]["correctness"]["low"] < fresh["metrics"]["correctness"]["mean"] < 1
    assert (first["settings"]["judge"]["model"], first["settings"]["judge"]["temperature"]) == (
        "openai/stand-in",
        0,
    )


def test_one_changed_word_of_a_rubric_judges_that_metric_afresh(project, server, monkeypatch):
    project.write(answered(3), ["correctness", "faithfulness"], judge=server.section())
    before = project.run()["metrics"]
    edited = shutil.copytree(rubric._FOLDER, project.folder / "rubrics") / "correctness.toml"
    edited.write_text(edited.read_text().replace("the truth", "the facts", 1))
    monkeypatch.setattr(rubric, "_FOLDER", edited.parent)
    after = project.run()
    assert after["calls"] == {"made": 3, "reused": 3}
    assert [before[name]["signature"] == row["signature"] for name, row in after["metrics"].items()] == [
        False,
        True,
    ]


def test_bleu_is_a_mean_over_items_in_any_order(project):
    rows = [
        {"question": q, "reference": "a b c d", "answer": a}
        for q, a in zip("123", ["a b c d", "w x", "y z"], strict=True)
    ]
    means = [project.write(order, ["bleu"]).run()["metrics"]["bleu"]["mean"] for order in (rows, rows[::-1])]
    assert means == [1 / 3, 1 / 3]


def test_the_blocking_api_works_under_uvloop_and_patches_nothing(project, server):
    uvloop = pytest.importorskip("uvloop")
    project.write(answered(2), ["correctness"], judge=server.section())

    async def main():
        return [project.run(fresh=True)["calls"]["made"] for _ in range(2)]

    assert uvloop.run(main()) == [2, 2]
    assert asyncio.run.__module__ == "asyncio.runners"


def test_the_local_judge_scores_any_sentence_passes_greetings_and_names_what_is_unsupported(project):
    cases = {
        "greeting": ("Returns take 30 days.", "Hello! Returns take 30 days. Hope that helps!"),
        "word": ("The capital is Paris.", "Paris"),
        "list": ("It comes in red and blue.", "- red\n- blue"),
        "chinese": ("玉山高3952公尺。", "玉山高3952公尺。它位於南投嗎？"),
        "extra": ("It weighs 2 kg.", "It weighs 2 kg and is waterproof."),
    }
    rows = [
        {"id": name, "question": "Tell me.", "contexts": [c], "answer": a} for name, (c, a) in cases.items()
    ]
    summary = project.write(rows, ["faithfulness"], judge={"model": "local"}).run()
    assert summary["metrics"]["faithfulness"]["scored"] == 5
    assert project.scores("faithfulness")["greeting"] == 1
    assert not project.scores("faithfulness", "passed")["extra"]
    assert "waterproof" in project.scores("faithfulness", "reason")["extra"]


def test_many_passages_get_room_for_their_verdicts_at_the_first_try(project, server):
    project.write(
        answered(1, contexts=list("abcdefghijklmnopqrst")), ["context_relevance"], judge=server.section()
    ).run()
    assert [request.body["max_tokens"] for request in server.requests] == [3000]


def test_a_schema_that_is_refused_with_a_server_error_is_dropped_too(project, server):
    server.script = lambda request: (
        error(501, "json_schema is not implemented") if request.schema else CORRECT
    )
    assert project.write(answered(2), ["correctness"], judge=server.section()).run()["calls"]["made"] == 2
