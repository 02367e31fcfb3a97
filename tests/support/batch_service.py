"""The batch API as OpenAI documents it, as a script for the stand-in. It has not met the real service."""

import json
from email import message_from_bytes

from aiohttp import web

from support.stand_in import Request, completion, default, error


class BatchService:
    """`script` answers each line and each direct call. A line may also get raw bytes, or "expired"."""

    def __init__(self, server):
        self.script = default
        self.files, self.batches = {}, {}
        self.lines, self.direct = [], []
        self.holding = False
        self.fails = None
        self.after = lambda request: None
        self._made = 0
        server.script = self._handle

    def _handle(self, request):
        reply = self._route(request, request.http.method, request.path.removeprefix("/v1/").split("/"))
        reply = web.json_response(reply) if isinstance(reply, dict) else reply
        return self.after(request) or reply

    def _route(self, request, method, path):
        match method, path:
            case "POST", ["chat", "completions"]:
                self.direct.append(request)
                return self.script(request)
            case "POST", ["files"]:
                head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
                purpose, file = message_from_bytes(head + request.content).get_payload()
                assert purpose.get_payload() == "batch"
                return {"id": self._store(file.get_payload(decode=True), file.get_filename())}
            case "GET", ["files"]:
                return page(request, [{"id": id_, "filename": name} for id_, (name, _) in self.files.items()])
            case "GET", ["files", file_id, "content"] if file_id in self.files:
                return web.Response(body=self.files[file_id][1], content_type="application/octet-stream")
            case "DELETE", ["files", file_id] if file_id in self.files:
                del self.files[file_id]
                return {"id": file_id, "deleted": True}
            case "POST", ["batches"]:
                assert request.body["completion_window"] == "24h"
                batch_id = f"batch_{len(self.batches)}"
                self.batches[batch_id] = request.body | {"id": batch_id, "status": "in_progress"}
                return self.batches[batch_id]
            case "GET", ["batches"]:
                return page(request, list(self.batches.values())[::-1])
            case "GET", ["batches", batch_id] if batch_id in self.batches:
                if self.batches[batch_id]["status"] == "in_progress" and not self.holding:
                    self._run(self.batches[batch_id])
                return self.batches[batch_id]
            case "POST", ["batches", batch_id, "cancel"]:
                self.batches[batch_id]["status"] = "cancelled"
                return self.batches[batch_id]
        return error(404, "No such object.")

    def _store(self, content, name="results.jsonl"):
        self._made += 1
        self.files[f"file-{self._made}"] = name, content
        return f"file-{self._made}"

    def _run(self, batch):
        if self.fails:
            batch |= {"status": "failed", "errors": {"data": [{"code": self.fails}]}}
            return
        lines = [json.loads(line) for line in self.files[batch["input_file_id"]][1].splitlines()]
        assert len({line["custom_id"] for line in lines}) == len(lines)
        assert len({line["body"]["model"] for line in lines}) == 1
        batch["status"], files = "completed", {"output_file_id": [], "error_file_id": []}
        for line in reversed(lines):
            assert (line["method"], line["url"]) == ("POST", batch["endpoint"])
            self.lines.append(request := Line(line["body"]))
            reply = self.script(request) or default(request)
            row = {"custom_id": line["custom_id"], "response": None, "error": None}
            if isinstance(reply, bytes):
                files["output_file_id"].append(reply)
                continue
            if reply == "expired":
                batch["status"], row["error"] = "expired", {"code": "batch_expired"}
            else:
                reply = completion(reply) if isinstance(reply, str) else reply
                row["response"] = {"status_code": reply.status, "body": json.loads(reply.text)}
            name = "output_file_id" if row["response"] and reply.status == 200 else "error_file_id"
            files[name].append(json.dumps(row, ensure_ascii=False).encode())
        batch |= {name: self._store(b"\n".join(rows) + b"\n") for name, rows in files.items() if rows}


class Line(Request):
    path = "/v1/chat/completions"

    def __init__(self, body):
        self.body, self.messages = body, body["messages"]
        self.text = "\n".join(message["content"] for message in self.messages)
        self.schema = body.get("response_format", {}).get("json_schema", {}).get("schema")


def page(request, entries):
    """One entry at a time, so that a client has to follow the pages."""
    after = request.url.query.get("after")
    start = [entry["id"] for entry in entries].index(after) + 1 if after else 0
    return {"data": entries[start : start + 1], "has_more": start + 1 < len(entries)}
