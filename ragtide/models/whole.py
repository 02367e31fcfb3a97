"""Checks that a chat model read its whole prompt and finished its reply."""

import re
from dataclasses import replace

from ragtide.errors import CallFailed, Transient, Unreadable
from ragtide.records import Reply, Request

_REASONS = {
    "stop": "stop eos eos_token end end_turn stop_sequence complete completed finished normal null "
    "tool_calls tool_use function_call",
    "length": "length max_tokens model_length",
    "content_filter": "content_filter content_filtered sensitive safety recitation prohibited_content",
    "error": "error abort aborted cancelled insufficient_system_resource network_error",
    "context_window": "context_window model_context_window_exceeded",
    "malformed": "malformed malformed_model_output malformed_tool_use malformed_function_call",
    "blocked": "blocked",
    "masked": "masked",
}
"""Maps each of ragtide's finish reasons to the vendors' names for it."""
_REASON_OF = {name: reason for reason, names in _REASONS.items() for name in names.split()}
_SHORTEST_CONTEXT = 250
"""No server cuts a prompt to fewer tokens than this. A lower count leaves out what the server had cached."""


def with_known_reason(reply: Reply) -> Reply:
    """Return the reply with ragtide's name for its finish reason, or with a notice if there is none."""
    if not reply.finish_reason:
        return reply
    # Gemini adds the filter's name, as in "content_filter: RECITATION".
    name = re.split(r"[:\s]", reply.finish_reason.strip().lower())[0]
    if name in _REASON_OF:
        return replace(reply, finish_reason=_REASON_OF[name])
    notice = f'Replies that ended for the unknown reason "{name[:40]}" may not be whole, and were not scored.'
    return replace(reply, notice=" ".join(filter(None, [reply.notice, notice])))


def check_finished(reply: Reply) -> None:
    """Raise unless the reply ended for a good reason, or at the token limit."""
    match reason := with_known_reason(reply).finish_reason:
        case None | "" | "stop" | "length" | "blocked" | "masked":
            return
        case "error":
            raise Transient("the server broke off its reply.")
        case "malformed":
            raise Unreadable("the model's output was malformed.")
        case "content_filter":
            raise CallFailed("the server's content filter withheld the reply.")
        case "context_window":
            raise CallFailed("the input is too long for the model's context window.")
    raise CallFailed(f'the reply ended for the unknown reason "{str(reason)[:40]}", so it may not be whole.')


def check_read_whole(request: Request, reply: Reply) -> None:
    """Raise if the server counts fewer tokens than the prompt must have.

    Ollama cuts a long prompt to its context size or about half of it, and says so only in its log.
    """
    tokens, texts = reply.input_tokens or 0, [message["content"] for message in request.messages]
    characters = sum(map(len, texts))
    if tokens < _SHORTEST_CONTEXT:
        return
    # Two Chinese characters count as a word. This runs for every reply, so it uses no pattern.
    wide = (sum(len(text.encode(errors="replace")) for text in texts) - characters) // 2
    words = sum(len(text.split()) for text in texts) + wide // 2
    is_usual_size = any(abs(tokens - 2**power) <= 4 for power in range(10, 18))
    # A gateway may estimate four characters a token, which is far too few for Chinese.
    is_estimate = abs(4 * tokens - characters) < characters / 10
    if tokens < words and (is_usual_size or (tokens < 0.9 * words and not is_estimate)):
        raise CallFailed(f"the server read only {tokens:,} tokens of the prompt. Raise its context size.")
