import json
import sys

import pytest
from aiohttp import web
from support.samples import answered
from support.stand_in import error

from ragtide.errors import BadInput, Stopped

AWKWARD = 'a "b" \\ & c=d/../#e %20 ${question} 退貨\n'
HITS = {
    "data": {
        "hits": [{"doc": {"body": "Other.", "uri": 7}}, {"doc": {"body": "Fact 0.", "uri": "a"}, "sim": 0.5}]
    }
}
PATHS = {"contexts": "$.data.hits", "text": "doc.body", "source": "doc.uri", "score": "sim"}


def asked(count, **columns):
    return answered(count, answer=None, contexts=None, gold_ids=["a"], **columns)


def test_an_http_retriever_encodes_the_question_and_follows_paths(project, server, monkeypatch):
    monkeypatch.setenv("RAG_TOKEN", "very-secret")
    server.script = lambda _: web.json_response(HITS)
    retriever = {
        "kind": "http",
        "url": f"{server.url}/find/${{question}}?q=${{question}}&x=1",
        "headers": {"Authorization": "Bearer ${env:RAG_TOKEN}"},
        "body": {"query": {"text": "Q: ${question}"}, "k": "${top_k}"},
    }
    summary = project.write(asked(1, question=AWKWARD), ["mrr"], retriever=retriever | PATHS).run()
    (request,) = server.requests
    assert (request.url.parts[-1], dict(request.url.query)) == (AWKWARD, {"q": AWKWARD, "x": "1"})
    assert (request.body, request.headers["Authorization"]) == (
        {"query": {"text": f"Q: {AWKWARD}"}, "k": 5},
        "Bearer very-secret",
    )
    assert project.sql("select source, score from contexts") == [
        {"source": "7", "score": None},
        {"source": "a", "score": 0.5},
    ]
    assert "very-secret" not in json.dumps(summary)
    server.script = lambda _: error(401, "very-secret is wrong")
    with pytest.raises(Stopped, match=r"\[key\] is wrong"):
        project.run()


def test_one_call_can_retrieve_and_answer_with_its_history_and_a_session_per_run(project, server):
    server.script = lambda _: web.json_response(HITS | {"choices": [{"text": "Fact 0. [2]"}]})
    body = '{"q": "${question}", "earlier": "${history}", "id": "${session}"}'
    generator = {"model": "http", "url": server.url, "body": body, "answer": "choices.0.text", **PATHS}
    project.write(asked(2, conversation_id="c"), ["mrr", "exact_match"], generator=generator)
    assert project.cli("run", "ragtide.toml", "--dry-run", "--json")["stages"]["generate"]["calls"] == 2
    assert [row["mean"] for row in project.run()["metrics"].values()] == [0.5, 0.5]
    project.run()
    assert [message["content"] for message in server.requests[1].body["earlier"]] == [
        "Question 0?",
        "Fact 0.",
    ]
    first, second, third, _ = (request.body["id"] for request in server.requests)
    assert first == second != third
    assert project.sql("from answers")[0]["citations"][0]["source"] == "a"


def test_a_call_that_fails_is_counted_and_is_not_an_empty_answer(project, server):
    replies = [
        lambda: web.json_response({"answer": "Fact 0.", "contexts": []}),
        lambda: web.json_response({"answer": "", "contexts": []}),
        lambda: web.json_response({"answer": None, "contexts": []}),
        lambda: web.json_response({"answer": "Fact 3."}),
        lambda: web.Response(text="<html>Log in</html>", content_type="text/html"),
        lambda: error(422),
    ]
    server.script = lambda request: replies[int(request.url.query["q"][-2])]()
    generator = {"model": "http", "url": server.url + "?q=${question}", "contexts": "contexts"}
    summary = project.write(asked(6), ["exact_match", "mrr"], generator=generator).run()
    assert list(project.scores("exact_match").values()) == [1, 0, None, None, None, None]
    assert (summary["verdict"], summary["failed_answers"], summary["metrics"]["mrr"]["failed"]) == (
        "inconclusive",
        4,
        4,
    )
    assert "The generator failed on 4 items" in project.cli("show")


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"headers": {"X-Key": "${env:UNSET_FOR_TEST}"}}, "UNSET_FOR_TEST is empty"),
        ({"headers": {"X-Q": "${question}"}}, "can go in a header"),
        ({"url": "http://${question}/"}, "no variable or password in the host"),
        ({"body": '{"q": ${question}}'}, "variables in quotes"),
        ({"body": {"q": "fixed"}}, "never see the question"),
        ({"contexts": "a..b"}, "not a path"),
        ({"answer": "text"}, r"under \[generator\]"),
    ],
)
def test_a_bad_request_template_is_refused(project, server, settings, expected):
    retriever = {"kind": "http", "url": server.url, "body": {"q": "${question}"}} | settings
    with pytest.raises(BadInput, match=expected):
        project.write(asked(1), ["mrr"], retriever=retriever).run()


MODULE = """
import sys, time
class Document:
    def __init__(self, text):
        self.page_content, self.metadata = text, {"source": "a"}
def find(query, top_k):
    print("noise")
    if "1" in query:
        raise KeyError("no index")
    if "2" in query:
        sys.exit(1)
    if "3" in query:
        time.sleep(30)
    return [Document(f"Fact {top_k - 5}.")]
async def answer(question, contexts, history):
    return contexts[0]["text"]
def both(question, user): ...
"""


def test_python_functions_sync_or_async_and_their_failures(project, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    project.file("my_rag.py", MODULE)
    retriever = {"kind": "python", "function": "my_rag:find", "timeout": 0.2}
    project.write(
        asked(4),
        ["mrr", "exact_match"],
        retriever=retriever,
        generator={"model": "python", "function": "my_rag:answer"},
    )
    summary = project.cli("run", "ragtide.toml", "--direct", "--json", status=3)
    assert [(row["mean"], row["failed"]) for row in summary["metrics"].values()] == [(1, 3), (1, 3)]
    assert "KeyError: 'no index'" in project.scores("exact_match", "reason")["q1"]
    for function in ("my_rag:both", "my_rag:absent", "absent:find"):
        with pytest.raises(BadInput, match=f"cannot use {function}"):
            project.run({"generator.function": function})


def test_a_chatml_rows_earlier_turns_reach_the_model_and_the_judge(project, server):
    said = [
        ("system", "Be brief."),
        ("user", "Hello?"),
        ("assistant", "Hi."),
        ("user", "Why?"),
        ("assistant", "So."),
    ]
    rows = [{"messages": [{"role": role, "content": text} for role, text in said]}]
    project.write(rows, ["correctness"], generator=server.section(), judge=server.section()).run()
    assert server.requests[0].messages == rows[0]["messages"][:-1]
    assert "User: Hello?\nAssistant: Hi." in server.requests[1].text


def test_a_path_that_matches_no_hit_fails_and_a_missing_source_is_found_at_the_first_reply(project, server):
    server.script = lambda _: web.json_response({"hits": [{"body": "Fact."}]})
    retriever = {
        "kind": "http",
        "url": server.url + "?q=${question}",
        "contexts": "hits[*].text",
        "max_concurrency": 1,
    }
    assert project.write(asked(3), ["mrr"], retriever=retriever).run()["metrics"]["mrr"]["failed"] == 3
    with pytest.raises(BadInput, match="gives no sources"):
        project.run({"retriever.contexts": "hits[*].body"})
    assert len(server.requests) <= 5
