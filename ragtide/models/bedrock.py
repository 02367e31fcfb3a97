"""The vendor `bedrock`: chat models through Converse, and embedding models."""

import json
import re
from collections.abc import Set
from typing import Any

from ragtide.calls.aws import AwsClient, drop_empty
from ragtide.errors import CallFailed, Rejected
from ragtide.models.bedrock_embedder import BedrockEmbedder
from ragtide.models.chat import AdaptiveChat
from ragtide.models.registry import VENDORS, Vendor
from ragtide.records import Reply, Request, valid_text
from ragtide.suite.settings import ChatModel, Generator

_MAX_TOKENS = 2048
"""Without a limit, Bedrock counts the model's maximum output against the quota."""


class BedrockChat(AdaptiveChat):
    def __init__(self, section: str, settings: ChatModel) -> None:
        super().__init__(section, settings)
        self._model = settings.model.removeprefix("bedrock/")
        self.server = AwsClient(section, settings, "bedrock-runtime", self._model)

    async def send(self, body: dict[str, Any]) -> Reply:
        return _reply(await self.server.call("converse", **body))

    def body(self, request: Request, dropped: Set[str]) -> dict[str, Any]:
        settings = self.settings
        system = [{"text": m["content"]} for m in request.messages if m["role"] == "system"]
        # Bedrock refuses a blank block, which an empty earlier answer would make.
        messages: list[dict[str, Any]] = [
            {"role": m["role"], "content": [{"text": m["content"] if m["content"].strip() else "(empty)"}]}
            for m in request.messages
            if m["role"] != "system"
        ]
        if "system" in dropped:
            messages[0]["content"] = [
                {"text": "\n\n".join(b["text"] for b in system + messages[0]["content"])}
            ]
        inference = {
            "maxTokens": request.max_tokens or _MAX_TOKENS,
            "temperature": None if "temperature" in dropped else settings.temperature,
            "topP": settings.top_p,
            "stopSequences": settings.stop,
        }
        body = {
            "modelId": self._model,
            "messages": messages,
            "system": None if "system" in dropped else system,
            "inferenceConfig": drop_empty(inference),
            "additionalModelRequestFields": self.extra_body,
        }
        if request.schema and "json_schema" not in dropped:
            tool = {
                "name": "verdict",
                "description": "Record the verdict.",
                "inputSchema": {"json": request.schema},
            }
            choice = None if "choice" in dropped else {"tool": {"name": "verdict"}}
            body["toolConfig"] = drop_empty({"tools": [{"toolSpec": tool}], "toolChoice": choice})
        if isinstance(settings, Generator) and (guardrail := settings.guardrail):
            # The trace tells a blocked answer from one that was only masked.
            named = {"guardrailIdentifier": guardrail.id, "guardrailVersion": guardrail.version}
            body["guardrailConfig"] = named | {"trace": "enabled"}
        return drop_empty(body)

    def refused_part(self, error: CallFailed, body: dict[str, Any]) -> str | None:
        if not isinstance(error, Rejected):
            return None
        said, chosen = str(error).lower(), self.settings.model_fields_set
        if "temperature" in body["inferenceConfig"].keys() - chosen and "temperature" in said:
            return "temperature"
        if "system" in body and "system" in said:
            return "system"
        if "toolConfig" in body and "tool" in said:
            if "toolChoice" in body["toolConfig"] and re.search("tool.?choice|force", said):
                return "choice"
            return "json_schema"
        return None


def _reply(body: dict[str, Any]) -> Reply:
    blocks = body.get("output", {}).get("message", {}).get("content", [])
    tools = [
        json.dumps(block["toolUse"]["input"], ensure_ascii=False) for block in blocks if "toolUse" in block
    ]
    text = "\n".join(tools) or "".join(block.get("text", "") for block in blocks)
    stop, usage = body.get("stopReason", ""), body.get("usage", {})
    if stop == "guardrail_intervened":
        trace = json.dumps(body.get("trace", {}), default=str)
        stop = "masked" if '"ANONYMIZED"' in trace and '"action": "BLOCKED"' not in trace else "blocked"
    # Tokens read from or written to the prompt cache are billed, and are not among `inputTokens`.
    read, stored = usage.get("cacheReadInputTokens"), usage.get("cacheWriteInputTokens")
    given = usage["inputTokens"] + (read or 0) + (stored or 0) if "inputTokens" in usage else None
    written = usage.get("outputTokens")
    return Reply(valid_text(text), stop, given, written, cache_read_tokens=read, cache_write_tokens=stored)


VENDORS.add("bedrock", Vendor(BedrockChat, BedrockEmbedder))
