import asyncio
import sys
from pathlib import Path

import pytest
from aiohttp import web
from support.platforms import opened, sse, streamed
from support.samples import answered

from ragtide.errors import Rejected
from ragtide.suite.systems import HttpGenerator
from ragtide.systems.events import read_events
from ragtide.systems.replies import read_output

RUN = ("run", "ragtide.toml", "--direct", "--json")
TOKENS = [("token", {"delta": "Fact"}), ("token", {"delta": " 0."})]
SOURCES, DONE = ("sources", [{"text": "Fact 0.", "source": "a"}]), ("done", {})
PATHS = {"answer": "[?event=='token'].data.delta", "contexts": "[?event=='sources'].data"}


def asked(count):
    return answered(count, answer=None, contexts=None, gold_ids=["a"])


def test_only_a_whole_stream_is_scored_and_a_broken_one_is_not_asked_again(project, server):
    async def script(request):
        number = int(request.body["q"][-2])
        response = await opened(request)
        await response.write(sse(SOURCES, *TOKENS))
        if number == 1:
            request.http.transport.abort()
            await asyncio.Event().wait()
        endings = {0: sse(DONE), 2: b"", 3: sse(("error", "Out of memory."), DONE), 4: b'data: {"del'}
        await response.write(endings[number])
        return response

    server.script = script
    generator = {"model": "http", "url": server.url, "body": {"q": "${question}"}, **PATHS}
    project.write(asked(5), ["exact_match", "mrr"], generator=generator | {"done": "[?event=='done']"})
    summary = project.cli(*RUN, status=3)
    assert list(project.scores("exact_match").values()) == [1, None, None, None, None]
    whole, *broken = project.sql("from answers order by item_id")
    assert ["broke off" in row["error"] for row in broken] == [True, True, False, True]
    assert ("Out of memory." in broken[2]["error"], len(server.requests)) == (True, 5)
    assert 0 < whole["first_token"] == summary["stages"]["generate"]["first_token_p50"] <= whole["latency"]
    assert "first token" in project.cli("show")
    assert "Half of the answers began within" in Path(summary["report"]).read_text("utf-8")


def test_without_done_a_stream_must_close_as_the_others_do(project, server):
    server.script = lambda _: streamed(SOURCES, *TOKENS, *[DONE] * (len(server.requests) not in (1, 3)))
    generator = {"model": "http", "url": server.url + "?q=${question}", "max_concurrency": 1, **PATHS}
    project.write(asked(4), ["exact_match", "mrr"], generator=generator)
    assert [row["failed"] for row in project.cli(*RUN, status=3)["metrics"].values()] == [2, 2]
    assert (project.cli(*RUN, "--resume")["failed_answers"], len(server.requests)) == (0, 6)
    server.script = lambda _: streamed(SOURCES, *TOKENS)
    assert "set `done`" in " ".join(project.cli(*RUN)["notices"])


def read(*chunks, **paths):
    settings = HttpGenerator(model="http", url="http://127.0.0.1/${question}", **paths)
    return read_output(settings, read_events(list(enumerate(chunks))))


def test_the_first_token_is_the_first_text_of_the_answer():
    start = b": ping\r\n\r\n" + sse(SOURCES, ("token", {"delta": ""}))
    first = sse(("token", {"delta": "退貨"}))
    output = read(start, first[:-7], first[-7:], sse(*TOKENS).rstrip(), **PATHS)
    assert (output.answer, output.first_token) == ("退貨Fact 0.", 2)


@pytest.mark.parametrize(
    ("tokens", "answer"),
    [
        (["Pay", " 1", ".", "50", "[1]", "null"], "Pay 1.50[1]null"),
        (['"Pay"', '" 1"'], "Pay 1"),
        (["1.50"], "1.50"),
    ],
)
def test_plain_tokens_stay_as_they_were_sent(tokens, answer):
    assert read(sse(*(("t", token) for token in tokens)), answer="[?event=='t'].data").answer == answer


@pytest.mark.parametrize("ending", [".hits", ".hits[]", ".hits[].text", ".hits | [0]"])
def test_no_hits_differ_from_a_path_that_finds_no_event(ending):
    paths = PATHS | {"contexts": "[?event=='found'].data" + ending}
    assert read(sse(*TOKENS, ("found", {"hits": []})), **paths).contexts == ()
    assert len(read(sse(*TOKENS, ("found", {"hits": [{"text": "A."}] * 2})), **paths).contexts) == 2
    for event in [("other", {"hits": []}), ("found", {"docs": []})]:
        with pytest.raises(Rejected, match="has nothing at contexts"):
            read(sse(*TOKENS, event), **paths)


@pytest.mark.parametrize("path", ["reverse(sort_by(hits, &score))", "hits[?score > `9.5`]"])
def test_numbers_in_a_reply_are_compared_as_numbers(project, server, path):
    body = '{"hits": [{"text": "B", "id": 2, "score": 9.5}, {"text": "A", "id": 1.10, "score": 10}]}'
    server.script = lambda _: web.Response(text=body, content_type="application/json")
    retriever = {"kind": "http", "url": server.url + "?q=${question}", "contexts": path}
    project.write([{"question": "Why?", "gold_ids": ["1.10"]}], ["mrr"], retriever=retriever)
    assert project.cli(*RUN)["metrics"]["mrr"]["mean"] == 1


def test_a_session_is_sent_back_and_a_pattern_finds_the_source(project, server):
    reply = {"answer": "Fact 0.", "thread": 7, "hits": [{"text": "A", "source": "kb:a:chunk3"}]}
    server.script = lambda _: web.json_response(reply)
    generator = {
        "model": "http",
        "url": server.url,
        "body": {"q": "${question}", "thread": "${session}"},
        "session": "thread",
        "contexts": "hits",
        "source_pattern": r"kb:(\w+)",
    }
    project.write([row | {"conversation_id": "c"} for row in asked(2)], ["mrr"], generator=generator)
    assert project.cli(*RUN)["metrics"]["mrr"]["mean"] == 1
    assert [request.body for request in server.requests] == [
        {"q": "Question 0?"},
        {"q": "Question 1?", "thread": "7"},
    ]


MODULE = """
import numpy
class Document:
    def __init__(self, source):
        self.page_content, self.metadata = "Fact 0.", {"source": source}
def find(question):
    return [(Document("b"), numpy.float32(0.75)), (Document("a"), 0.5)]
def plain(question):
    yield from ["", "Fact", " 0."]
async def chunks(question):
    for piece in ["Fact", " 0."]:
        yield {"answer": piece}
def breaks(question):
    yield "Fact 0."
    import absent_package
"""


@pytest.fixture
def own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize("function", ["plain", "chunks"])
def test_a_python_system_may_yield_tokens_and_return_scored_documents(project, own_path, function):
    project.file("app.py", MODULE)
    retriever = {"kind": "python", "function": "app:find"}
    generator = {"model": "python", "function": f"app:{function}"}
    summary = project.write(asked(1), ["exact_match", "mrr"], retriever=retriever, generator=generator).cli(
        *RUN
    )
    assert [row["mean"] for row in summary["metrics"].values()] == [1, 0.5]
    assert [row["score"] for row in project.sql("from contexts")] == [0.75, 0.5]
    assert summary["stages"]["generate"]["first_token_p50"] > 0


def test_a_missing_import_says_how_to_install_it(project, own_path):
    project.file("app.py", MODULE)
    project.write(asked(1), ["exact_match"], generator={"model": "python", "function": "app:breaks"})
    assert "uv tool install --with" in project.cli(*RUN, status=3)["failures"][0]["reason"]
    project.file("app.py", "import absent_package.part")
    assert "provides absent_package, as `uv tool install --with" in project.cli(*RUN, status=2)
    assert "uv tool" not in project.cli(*RUN, "--set", "generator.function=ap:breaks", status=2)


def test_two_suites_in_one_process_each_score_their_own_code(project, own_path):
    project.write(asked(1), ["exact_match"], generator={"model": "python", "function": "rag:answer"})
    for folder, answer, mean in [("a", "Fact 0.", 1), ("b", "Wrong 0", 0), ("a", "Wrong 0", 0)]:
        for name in ("ragtide.toml", "questions.jsonl"):
            project.file(f"{folder}/{name}", (project.folder / name).read_bytes())
        project.file(f"{folder}/rag.py", "from words import SAID\ndef answer(question): return SAID")
        project.file(f"{folder}/words.py", f"SAID = {answer!r}")
        summary = project.cli("run", f"{folder}/ragtide.toml", "--direct", "--json")
        assert summary["metrics"]["exact_match"]["mean"] == mean


def test_a_stream_that_looks_closed_and_is_not_whole_fails(project, server):
    def delta(text, reason=None):
        return None, {"choices": [{"delta": {"content": text}, "finish_reason": reason}]}

    whole, end = [delta("Fact"), delta(" 0.", "stop")], (None, "[DONE]")
    streams = [
        [*whole, end],
        [delta("Fact", "abort"), end],
        [delta("Fact"), (None, '{"choices": [{"del'), delta("."), end],
        [("complete", {}), delta("Fact")],
    ]
    server.script = lambda request: streamed(*streams[int(request.body["q"][-2])])
    generator = {"model": "http", "url": server.url, "body": {"q": "${question}"}}
    project.write(
        asked(4), ["exact_match"], generator=generator | {"answer": "[].data.choices[0].delta.content"}
    )
    project.cli(*RUN, status=3)
    assert list(project.scores("exact_match").values()) == [1, None, None, None]


def test_slow_errors_count_as_latency_and_a_sum_of_no_tokens_is_no_cost(project, server):
    async def script(_):
        if len(server.requests) == 1:
            await asyncio.sleep(0.3)
            return web.Response(status=504)
        return web.json_response({"answer": "Fact 0.", "used": []})

    server.script = script
    tokens = dict.fromkeys(("input_tokens", "output_tokens"), "sum(used[].count)")
    project.write(
        asked(1),
        ["exact_match"],
        generator={"model": "http", "url": server.url + "?q=${question}", **tokens},
        prices={"http": {"input": 1, "output": 1}},
        gate={"max": {"latency_p95": 0.2, "cost_per_item": 1}},
    )
    found = {finding["metric"]: finding["verdict"] for finding in project.cli(*RUN, status=1)["findings"]}
    assert found == {"latency_p95": "fail", "cost_per_item": "inconclusive"}
