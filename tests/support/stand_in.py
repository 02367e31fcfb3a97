"""A scripted OpenAI-compatible server on loopback."""

import asyncio
import inspect
import json
import socket
import threading
import zlib

from aiohttp import web


class Request:
    def __init__(self, http, content):
        self.http, self.content = http, content
        body = json.loads(content) if content.startswith(b"{") else {}
        self.path, self.headers, self.url, self.body = http.path, http.headers, http.rel_url, body
        self.messages = body.get("messages", [])
        self.text = "\n".join(str(message["content"]) for message in self.messages)
        self.schema = body.get("response_format", {}).get("json_schema", {}).get("schema")

    def verdict(self, label=0):
        """A reply that fits the schema, with the label of that name or position."""
        return json.dumps(fitting(self.schema, label))


def fitting(schema, label=0):
    if "enum" in schema:
        return schema["enum"][label] if isinstance(label, int) else label
    if schema["type"] == "object":
        return {name: fitting(part, label) for name, part in schema["properties"].items()}
    return "Because."


def completion(content, finish_reason="stop", prompt_tokens=100):
    choice = {"message": {"role": "assistant", "content": content}, "finish_reason": finish_reason}
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 10}
    return web.json_response({"choices": [choice], "usage": usage})


def error(status, message="failed", code=None, headers=None):
    return web.json_response({"error": {"message": message, "code": code}}, status=status, headers=headers)


def default(request):
    if request.path.endswith("embeddings"):
        rows = [{"index": i, "embedding": bag_of_words(text)} for i, text in enumerate(request.body["input"])]
        return web.json_response({"data": rows[::-1], "usage": {"prompt_tokens": len(rows)}})
    return request.verdict() if request.schema else "An answer."


def bag_of_words(text):
    vector = [0.0] * 256
    for word in text.lower().split():
        vector[zlib.crc32(word.strip(".?").encode()) % 256] += 1
    return vector


class StandIn:
    """Set `script` to a function of a Request that returns text, a response, or None for the default."""

    def __init__(self, port=0, tls=None):
        self.script = default
        self.requests = []
        self.open = self.peak = 0
        listener = socket.create_server(("127.0.0.1", port), backlog=1024)
        self.port = listener.getsockname()[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}/v1"
        app = web.Application(client_max_size=2**26)
        app.router.add_route("*", r"/{path:[\s\S]*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.05)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._runner.setup(), self._loop).result()
        site = web.SockSite(self._runner, listener, ssl_context=tls)
        asyncio.run_coroutine_threadsafe(site.start(), self._loop).result()

    def section(self, **settings):
        return {"model": "openai/stand-in", "base_url": self.url, **settings}

    def close(self):
        if not self._loop.is_closed():
            asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    async def _handle(self, http):
        request = Request(http, await http.read())
        self.requests.append(request)
        self.open += 1
        self.peak = max(self.peak, self.open)
        try:
            reply = self.script(request)
            reply = await reply if inspect.isawaitable(reply) else reply
        finally:
            self.open -= 1
        reply = default(request) if reply is None else reply
        return completion(reply) if isinstance(reply, str) else reply
