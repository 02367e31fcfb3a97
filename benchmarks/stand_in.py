"""A judge on loopback that fits any schema after a delay, and counts what it is asked. It prints its URL."""

import asyncio
import json
import socket
from functools import cache
from typing import Any

from aiohttp import web

counts = {"calls": 0, "characters": 0, "schema": 0}


def fitting(schema: dict[str, Any], definitions: dict[str, Any]) -> Any:
    if "$ref" in schema:
        return fitting(definitions[schema["$ref"].split("/")[-1]], definitions)
    if "enum" in schema:
        return schema["enum"][0]
    if schema["type"] == "object":
        return {name: fitting(part, definitions) for name, part in schema["properties"].items()}
    if schema["type"] == "array":
        return [fitting(schema["items"], definitions)] * 5
    return 1 if schema["type"] == "integer" else "The passages state what the answer says, in other words."


@cache
def reply_to(text: str) -> bytes:
    """`text` holds the schema. ragas puts it in the system message."""
    schema = json.JSONDecoder().raw_decode(text, text.index("{"))[0]
    message = {"role": "assistant", "content": json.dumps(fitting(schema, schema.get("$defs", {})))}
    completion = {"id": "0", "object": "chat.completion", "created": 0, "model": "stand-in"} | {
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 1500, "completion_tokens": 30, "total_tokens": 1530},
    }
    return json.dumps(completion).encode()


async def complete(request: web.Request) -> web.Response:
    body = json.loads(await request.read())
    counts["calls"] += 1
    counts["characters"] += sum(len(message["content"]) for message in body["messages"])
    schema = body["response_format"].get("json_schema", {}).get("schema")
    counts["schema"] += len(text := json.dumps(schema) if schema else "")
    await asyncio.sleep(int(request.match_info["milliseconds"]) / 1000)
    reply = reply_to(text or body["messages"][0]["content"])
    return web.Response(body=reply, content_type="application/json")


async def take_counts(_: web.Request) -> web.Response:
    response = web.json_response(counts)
    counts.update(calls=0, characters=0, schema=0)
    return response


if __name__ == "__main__":
    app = web.Application()
    app.add_routes([web.post("/{milliseconds}/chat/completions", complete), web.get("/counts", take_counts)])
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None)
