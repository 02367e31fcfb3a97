import time
from types import SimpleNamespace

import pytest
from aiohttp import web
from support.platforms import Bailian, Dify, Fastgpt, Ragflow
from support.samples import answered

PLATFORMS = {"dify": Dify, "ragflow": Ragflow, "fastgpt": Fastgpt, "bailian": Bailian}
RUN = ("run", "ragtide.toml", "--direct", "--json")
CONVERSATION = ["Question 0?", "Question 1?"]


@pytest.fixture
def app(project, server, monkeypatch):
    monkeypatch.setenv("APP_KEY", "app-secret-key")

    def write(name, metrics=("exact_match",), path="", **sections):
        server.script = platform = PLATFORMS[name]()
        url = f"http://127.0.0.1:{server.port}{path}"
        generator = {"preset": name, "url": url, "api_key_env": "APP_KEY", "app_id": "app1"}
        rows = answered(2, answer=None, contexts=None, gold_ids=["a.md"], conversation_id="c")
        rows = [row | {"reference": "Fact 0."} for row in rows]
        project.write(rows, list(metrics), generator=generator, **sections)
        return platform

    return write


@pytest.mark.parametrize("name", PLATFORMS)
def test_a_preset_keeps_the_session_through_a_failure_and_a_resume(project, server, app, name):
    metrics = ["exact_match"] if name == "bailian" else ["exact_match", "mrr"]
    platform = app(name, metrics, prices={"http": {"input": 1e4, "output": 1e5}})
    platform.failing = {"Question 1?"}
    assert "It went wrong." in project.cli(*RUN, status=3)["failures"][0]["reason"]
    platform.failing = set()
    summary = project.cli(*RUN, "--resume")
    assert (list(platform.sessions.values()), len(server.requests)) == ([CONVERSATION], 3)
    assert [row["mean"] for row in summary["metrics"].values()] == [1, 0.5][: len(metrics)]
    assert summary["system"]["cost_per_item"] == (None if name == "ragflow" else 2)
    latest = f"where run_id = '{summary['run_id']}'"
    assert len(project.sql(f"from contexts {latest}")) == (0 if name == "bailian" else 6)
    cited = [c["source"] for row in project.sql(f"from answers {latest}") for c in row["citations"]]
    assert cited == ([] if name == "dify" else ["a.md", "a.md"])
    assert not project.holding("app-secret-key")


@pytest.mark.parametrize("name", ["dify", "bailian"])
def test_a_conversation_starts_over_if_the_platform_forgot_it(project, app, monkeypatch, name):
    platform = app(name)
    platform.failing = {"Question 1?"}
    project.cli(*RUN, status=3)
    platform.failing, platform.sessions = set(), {}
    monkeypatch.setattr("ragtide.systems.platforms.time", SimpleNamespace(time=lambda: time.time() + 3700))
    project.cli(*RUN, "--resume")
    assert list(platform.sessions.values()) == [CONVERSATION]


@pytest.mark.parametrize(
    ("kind", "path"), [("agent_message", "/v1/"), ("message_replace", "/v1/chat-messages")]
)
def test_difys_other_events_give_the_answer(project, app, kind, path):
    app("dify", path=path).kind = kind
    assert project.cli(*RUN)["metrics"]["exact_match"]["mean"] == 1


def test_cited_passages_are_not_taken_for_what_was_retrieved(project, server, app):
    app("bailian", ["mrr"])
    assert 'which "mrr" needs' in project.cli(*RUN, status=2)
    assert not server.requests
    project.file("docs/a.md", "Fact 0.")
    app("bailian", retriever={"path": "docs"})
    assert project.cli(*RUN)["metrics"]["exact_match"]["mean"] == 1
    assert project.sql("from answers")[0]["citations"][0]["rank"] == 1


def test_an_error_in_a_200_and_turns_that_the_session_lacks_fail_their_items(project, server, app):
    app("ragflow")
    server.script = lambda _: web.json_response({"code": 102, "message": "You don't own the chat."})
    said = [("user", "Hello?"), ("assistant", "Hi."), ("user", "Why?"), ("assistant", "So.")]
    chat = {"messages": [{"role": role, "content": text} for role, text in said]}
    project.file("questions.jsonl", [chat, {"messages": chat["messages"][:2]}])
    project.cli(*RUN, status=3)
    errors = [row["error"] for row in project.sql("from answers order by error")]
    assert "earlier turns" in errors[0] and "own the chat" in errors[1]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"preset": "diffy"}, 'Did you mean "dify"'),
        ({"preset": "dify"}, "api_key_env is missing"),
        ({"preset": "ragflow", "api_key_env": "KEY"}, "app_id is missing"),
        ({"preset": "dify", "api_key_env": "app-123"}, "not the key itself"),
    ],
)
def test_an_incomplete_preset_is_refused(project, server, settings, expected):
    project.write(answered(1), ["exact_match"], generator={"url": server.url} | settings)
    assert expected in project.cli(*RUN, status=2)
