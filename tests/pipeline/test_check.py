import re
import runpy
import threading
import tomllib
from http.server import ThreadingHTTPServer
from pathlib import Path

import pytest
from aiohttp import web
from support.paths import DOCS
from support.samples import answered
from support.stand_in import error

from ragtide.systems.shapes import suggest

CHECK = ("check", "ragtide.toml")


def test_the_guide_takes_a_streaming_service_to_a_report(project):
    blocks = re.findall(r"^```(?!sh)\w+\n(.*?)^```", (DOCS / "own-app.md").read_text("utf-8"), re.M | re.S)
    app, questions, suite, paths, shown, limits = blocks
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), runpy.run_path(str(project.file("app.py", app)))["Chat"]
    ) as http:
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        suite = suite.replace(":8000", f":{http.server_port}")
        project.file("questions.jsonl", questions)
        project.file("ragtide.toml", suite)
        said = project.cli(*CHECK, status=3)
        assert tomllib.loads(said.partition("[generator]:")[2].partition("\n\n")[0]) == tomllib.loads(paths)
        assert "[?event=='token'].data.delta: text × " in said
        project.file("ragtide.toml", suite + paths)
        assert shown in project.cli(*CHECK)
        assert not project.store.exists()
        project.file("ragtide.toml", suite + paths + limits)
        summary = project.cli("run", "ragtide.toml", "--direct", "--json")
        http.shutdown()
    assert (summary["metrics"]["recall@2"]["mean"], summary["system"]["cost_per_item"]) == (1, 0.00042)
    assert "The warranty lasts two years." in Path(summary["report"]).read_text("utf-8")


@pytest.fixture
def four_services(project, server):
    retriever = {"kind": "http", "url": server.url + "/find?q=${question}"}
    models = dict.fromkeys(("generator", "judge", "embedder"), server.section())
    rows = answered(3, answer=None, contexts=None, gold_ids=["a.md"])
    project.write(rows, ["mrr", "correctness", "faithfulness", "cosine"], retriever=retriever, **models)


def test_each_service_is_asked_once(project, server, four_services):
    hits = [{"text": "Other.", "source": "b.md"}, {"text": "Fact.", "source": "a.md"}]
    server.script = lambda request: web.json_response(hits) if "find" in request.path else None
    retriever, generator, judge, embedder = project.cli(*CHECK, "--json")["services"]
    assert [context["gold_id"] for context in retriever["contexts"]] == [None, "a.md"]
    assert (generator["answer"], generator["input_tokens"]) == ("An answer.", 100)
    assert (judge["score"]["value"], embedder["dimensions"], len(server.requests)) == (1, 256, 4)
    assert "Other." in server.requests[1].text and "An answer." in server.requests[2].text
    assert not project.store.exists()


def test_a_service_that_fails_does_not_hide_the_others(project, server, four_services):
    reply = {"data": {"hits": [{"doc": {"body": "A long passage.", "uri": "a"}, "sim": 0.5}]}}
    server.script = lambda request: (
        web.json_response(reply) if "find" in request.path else None if request.schema else error(401)
    )
    retriever, generator, judge, embedder = project.cli(*CHECK, "--json", status=3)["services"]
    paths = {"contexts": "data.hits", "text": "doc.body", "source": "doc.uri", "score": "sim"}
    assert (retriever["suggestions"], retriever["shape"]["data.hits[].sim"]) == (paths, "a number")
    assert ("401" in generator["error"], "401" in embedder["error"], judge["error"]) == (True, True, None)


def test_what_a_run_would_refuse_is_not_called_ready(project, server):
    server.script = lambda _: web.json_response({"answer": "Yes.", "docs": [{"text": "A.", "id": "a"}]})
    generator = {"model": "http", "url": server.url + "?q=${question}"}
    rows = answered(1, answer=None, contexts=None, gold_ids=["a"])
    project.write(rows, ["mrr"], generator=generator, gate={"max": {"cost_per_item": 1}})
    said = project.cli(*CHECK, status=2)
    assert all(part in said for part in ('which "mrr" needs', "reports no tokens", 'contexts = "docs"'))
    server.script = lambda _: web.json_response({"answer": "Yes.", "docs": [{"text": "A.", "file": "a"}]})
    said = project.cli(*CHECK, "--set", "generator.contexts=docs", status=2)
    assert all(part in said for part in ("gives no sources", "gives no token counts", 'source = "file"'))


def events(*sent):
    return [{"event": "message", "data": data} for data in sent]


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        (
            events({"id": "x", "choices": [{"delta": {"content": "A"}}]}, "[DONE]"),
            ".data.choices[0].delta.content",
        ),
        (
            events({"type": "text", "text": "A"}, {"type": "end", "id": "long id"}),
            "[?data.type=='text'].data.text",
        ),
        ({"message": "ok", "data": {"回答": "退貨期限是三十天，自到貨日起算。"}}, 'data."回答"'),
        ({"id": "a long identifier", "result": {"answer": "No."}}, "result.answer"),
    ],
)
def test_the_suggested_answer(reply, answer):
    assert suggest(reply, isinstance(reply, list))["answer"].endswith(answer)
