"""Streamed replies, and stand-ins that answer as each platform's documentation says."""

import json
from uuid import uuid4

from aiohttp import web

PASSAGES = [("b.md", "Something else."), ("a.md", "Fact 0."), ("c.md", "Not cited.")]


def sse(*events):
    """The bytes of events, each a (name, data) pair. Data that is not text is sent as JSON."""
    return "".join(
        (f"event: {name}\n" if name else "")
        + f"data: {data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)}\n\n"
        for name, data in events
    ).encode()


def streamed(*events):
    return web.Response(body=sse(*events), content_type="text/event-stream")


async def opened(request):
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request.http)
    return response


class Platform:
    """Answers "Fact 0.", citing the second passage. It fails the questions in `failing`, with status 200."""

    def __init__(self):
        self.sessions, self.failing = {}, set()

    def __call__(self, request):
        if request.headers.get("Authorization") != "Bearer app-secret-key":
            return web.json_response({"message": "no key"}, status=401)
        return self.reply(request.body) if request.path == self.route else web.Response(status=404)

    def ask(self, question, session):
        """The session that the question went into, or None if there is no such session."""
        if session and session not in self.sessions:
            return None
        session = session or uuid4().hex
        self.sessions.setdefault(session, []).extend([] if question in self.failing else [question])
        return session


class Dify(Platform):
    route, kind = "/v1/chat-messages", "message"

    def reply(self, body):
        assert (body["response_mode"], body["inputs"], bool(body["user"])) == ("streaming", {}, True)
        if not (session := self.ask(body["query"], body.get("conversation_id"))):
            return web.json_response({"code": "not_found", "message": "Conversation Not Exists."}, status=404)
        found = [{"document_name": name, "content": text, "score": 0.5} for name, text in PASSAGES]
        usage = {"prompt_tokens": 100, "completion_tokens": 10}
        events = [{"event": self.kind, "answer": piece} for piece in ("Fact", " 0", ".")]
        if self.kind == "message_replace":
            events = [{"event": "message", "answer": "Rude."}, {"event": self.kind, "answer": "Fact 0."}]
        events.append({"event": "message_end", "metadata": {"usage": usage, "retriever_resources": found}})
        if body["query"] in self.failing:
            events[-1] = {"event": "error", "status": 400, "code": "quota", "message": "It went wrong."}
        return streamed(("ping", ""), *((None, event | {"conversation_id": session}) for event in events))


class Ragflow(Platform):
    route = "/api/v1/chat/completions"

    def reply(self, body):
        assert (body["chat_id"], body["stream"]) == ("app1", False)
        if not (session := self.ask(body["question"], body.get("session_id"))):
            return web.json_response({"code": 102, "message": "Session not found!"})
        chunks = [{"document_name": name, "content": text, "similarity": 0.5} for name, text in PASSAGES]
        answer = "**ERROR**: It went wrong." if body["question"] in self.failing else "Fact 0 [ID:1]."
        reference = {"chunks": chunks, "doc_aggs": [{"doc_name": "a.md"}]}
        data = {"answer": answer, "reference": reference, "session_id": session}
        return web.json_response({"code": 0, "data": data})


class Fastgpt(Platform):
    route = "/api/v1/chat/completions"

    def reply(self, body):
        assert body["stream"] and body["detail"] and body["retainDatasetCite"]
        question = body["messages"][-1]["content"]
        self.sessions.setdefault(body["chatId"], [])
        self.ask(question, body["chatId"])
        quotes = [
            {"id": f"{n:024x}", "sourceName": name, "q": text, "a": "", "score": [{"value": 0.5}]}
            for n, (name, text) in enumerate(PASSAGES, start=170)
        ]
        chat = {"moduleType": "chatNode", "inputTokens": 100, "outputTokens": 10, "quoteList": quotes}
        steps = [
            {"moduleType": "datasetSearchNode", "inputTokens": 7, "quoteList": quotes},
            chat | ({"errorText": "It went wrong."} if question in self.failing else {}),
        ]
        deltas = [
            {"reasoning_content": "Hm."},
            {"content": "Fact 0"},
            {"content": f"[{171:024x}](CITE)."},
            {},
        ]
        return streamed(
            ("flowNodeStatus", {"status": "running"}),
            *(("answer", {"choices": [{"delta": delta}]}) for delta in deltas),
            ("answer", "[DONE]"),
            ("flowResponses", steps),
        )


class Bailian(Platform):
    route = "/api/v1/apps/app1/completion"

    def reply(self, body):
        question, session = body["input"]["prompt"], body["input"].get("session_id")
        session = self.ask(question, session if session in self.sessions else None)
        if question in self.failing:
            return web.json_response({"code": "InternalError", "message": "It went wrong."})
        cited = [{"index_id": "2", "doc_name": "a.md", "text": "Fact 0."}]
        output = {"text": "Fact 0<ref>[2]</ref>.", "session_id": session, "doc_references": cited}
        models = [{"input_tokens": 60, "output_tokens": 4}, {"input_tokens": 40, "output_tokens": 6}]
        return web.json_response({"output": output, "usage": {"models": models}})
