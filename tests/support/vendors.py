"""What real model servers do, from their documentation and source, as scripts for the stand-in.

Each script takes a request and the number of times that its prompt has been seen, and returns what
`StandIn.script` may. None has met the real service.
"""

import json

from aiohttp import web

from support.stand_in import completion, error

RIGHT = "Reference"
"""A whole answer holds this word, and half of one does not."""


def whole(request):
    return json.dumps({"reason": "Same.", "label": "correct"}) if is_judge(request) else f"The {RIGHT}."


def is_judge(request):
    return request.messages[0]["role"] == "system"


def half(request):
    return json.dumps({"reason": "Draft.", "label": "incorrect"}) if is_judge(request) else "The"


def reply(content, usage=None, **choice):
    usage = usage or {"prompt_tokens": 100, "completion_tokens": 10}
    return web.json_response({"choices": [{"message": {"content": content}, **choice}], "usage": usage})


def breaks_off(**choice):
    return lambda request, seen: None if seen else reply(half(request), **choice)


def openai_reasoning(request, seen):
    if "max_tokens" in request.body:
        return error(400, "'max_tokens' is not supported with this model. Use 'max_completion_tokens'.")
    if "temperature" in request.body:
        return error(400, "'temperature' does not support 0 with this model.")
    if request.body.get("max_completion_tokens", 3000) < 3000:
        return error(
            400, "Could not finish the message because max_tokens or model output limit was reached."
        )


def openrouter(request, seen):
    if seen == 0:
        return error(402, "Open requests hold the credit.", headers={"retry-after-ms": "10"})
    if seen == 1:
        return reply(half(request), finish_reason="stop", error={"code": 502, "message": "Provider is gone."})


def gemini(request, seen):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 1110}
    return reply(whole(request), usage, finish_reason="STOP")


def dashscope(request, seen):
    if request.schema:
        return error(400, "This response_format type is unavailable.")
    if request.body.get("max_tokens", 0) > 1000:
        return error(400, "Range of max_tokens should be [1, 1000]")
    return None if seen > 2 else error(503, "Too many requests.", code="ModelServingError")


def gpt_oss(request, seen):
    final = "<|end|><|start|>assistant<|channel|>final<|message|>"
    return completion(f"<|channel|>analysis<|message|>Perhaps {half(request)}{final}{whole(request)}")


def azure(request, seen):
    return None if request.headers.get("api-key") == "azure-secret" else error(401, "Access denied.")


VENDORS = {
    "openai_reasoning": openai_reasoning,
    "azure": azure,
    "openrouter": openrouter,
    "openrouter_error": breaks_off(finish_reason="error"),
    "vllm": breaks_off(finish_reason="abort"),
    "deepseek": breaks_off(finish_reason="insufficient_system_resource"),
    "anthropic": lambda request, seen: None if seen else error(529, "Overloaded"),
    "gemini": gemini,
    "dashscope": dashscope,
    "gpt_oss": gpt_oss,
    "ollama": lambda request, seen: f"<think>Perhaps {half(request)}</think>\n{whole(request)}",
    "together": lambda request, seen: reply(whole(request), finish_reason="eos"),
}
