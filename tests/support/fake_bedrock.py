"""Bedrock's runtime APIs on loopback. Each request and reply is checked against botocore's service models."""

import json
import re
import time
from functools import cache
from urllib.parse import unquote

import botocore.session
from aiohttp import web
from botocore.validate import ParamValidator

from support.stand_in import StandIn, bag_of_words, fitting

ROUTES = {
    r"/knowledgebases/(?P<knowledgeBaseId>[^/]+)/retrieve": ("bedrock-agent-runtime", "Retrieve"),
    r"/knowledgebases/(?P<knowledgeBaseId>[^/]+)/datasources/": ("bedrock-agent", "ListDataSources"),
    r"/knowledgebases/(?P<knowledgeBaseId>[^/]+)/datasources/(?P<dataSourceId>[^/]+)/ingestionjobs/": (
        "bedrock-agent",
        "ListIngestionJobs",
    ),
    r"/retrieveAndGenerate": ("bedrock-agent-runtime", "RetrieveAndGenerate"),
    r"/model/(?P<modelId>[^/]+)/converse": ("bedrock-runtime", "Converse"),
    r"/model/(?P<modelId>[^/]+)/invoke": ("bedrock-runtime", "InvokeModel"),
}


@cache
def operation_model(service, name):
    return botocore.session.get_session().get_service_model(service).operation_model(name)


def violations(value, shape):
    """botocore's own check, and the enums, maximums and forms of ids that it leaves to the service."""
    report = ParamValidator().validate(value, shape)
    return [report.generate_report()] if report.has_errors() else list(_unchecked(value, shape))


def _unchecked(value, shape):
    size = len(value) if isinstance(value, str | list) else value
    if "max" in shape.metadata and not isinstance(value, dict) and size > shape.metadata["max"]:
        yield f"{shape.name} is over its maximum"
    if getattr(shape, "enum", None) and value not in shape.enum:
        yield f"{value} is no {shape.name}"
    if shape.name in ("Id", "KnowledgeBaseId") and not re.fullmatch(shape.metadata["pattern"], value):
        yield f"{value} is no {shape.name}"
    if shape.type_name == "structure" and not shape.is_document_type:
        for key, entry in value.items():
            yield from _unchecked(entry, shape.members[key])
    for entry in value if shape.type_name == "list" else ():
        yield from _unchecked(entry, shape.member)


def refusal(code, status, message="refused"):
    return web.json_response({"message": message}, status=status, headers={"x-amzn-ErrorType": code})


def passage(text, uri="s3://kb/a.md"):
    return {"content": {"text": text}, "location": {"type": "S3", "s3Location": {"uri": uri}}}


def said(*blocks, stop="end_turn"):
    return {
        "output": {"message": {"role": "assistant", "content": list(blocks)}},
        "stopReason": stop,
        "usage": {"inputTokens": 100, "outputTokens": 10, "totalTokens": 110},
        "metrics": {"latencyMs": 1},
    }


def usual(name, parameters):
    if name == "Retrieve":
        return {"retrievalResults": [passage(f"Passage {i}.", f"s3://kb/{i}.md") for i in range(3)]}
    if name == "RetrieveAndGenerate":
        part = {"textResponsePart": {"text": "An answer.", "span": {"start": 0, "end": 9}}}
        return {
            "output": {"text": "An answer."},
            "sessionId": parameters.get("sessionId", f"session-{time.monotonic_ns()}"),
            "citations": [{"generatedResponsePart": part, "retrievedReferences": [passage("Cited only.")]}],
        }
    if name == "ListDataSources":
        return {"dataSourceSummaries": []}
    if name == "InvokeModel":
        body = json.loads(parameters["body"])
        if "texts" in body:
            return {"embeddings": {"float": list(map(bag_of_words, body["texts"]))}}
        return {"embedding": bag_of_words(body["inputText"]), "inputTextTokenCount": 3}
    if tools := parameters.get("toolConfig"):
        verdict = fitting(tools["tools"][0]["toolSpec"]["inputSchema"]["json"])
        reasoning = {"reasoningContent": {"reasoningText": {"text": "Hmm."}}}
        return said(
            reasoning, {"toolUse": {"toolUseId": "t", "name": "verdict", "input": verdict}}, stop="tool_use"
        )
    return said({"text": "An answer [1]."})


class FakeBedrock:
    """Set `script` to a function of an operation's name and parameters, which returns None for the usual."""

    def __init__(self):
        self.script = lambda *_: None
        self.log = []
        self._violations = []
        self._http = StandIn()
        self._http.script = self._handle
        self.url = self._http.url.removesuffix("/v1")

    def calls(self, name):
        return [parameters for called, parameters, _ in self.log if called == name]

    def close(self):
        self._http.close()
        assert self._violations == []

    def _handle(self, request):
        match, (service, name) = next(
            (match, route)
            for path, route in ROUTES.items()
            if (match := re.fullmatch(path, request.url.raw_path))
        )
        body = {"body": json.dumps(request.body)} if name == "InvokeModel" else request.body
        parameters = {key: unquote(value) for key, value in match.groupdict().items()} | body
        model = operation_model(service, name)
        self._violations += violations(parameters, model.input_shape)
        if not request.headers["Authorization"].startswith("AWS4-HMAC-SHA256"):
            self._violations.append("unsigned")
        self.log.append((name, parameters, time.monotonic()))
        reply = self.script(name, parameters)
        reply = usual(name, parameters) if reply is None else reply
        if isinstance(reply, dict) and name != "InvokeModel":
            self._violations += violations(reply, model.output_shape)
        return web.json_response(reply) if isinstance(reply, dict) else reply
