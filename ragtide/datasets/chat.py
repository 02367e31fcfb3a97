"""ChatML: the last user message is the question, and the assistant's reply to it the reference."""

import re
from typing import Any, NamedTuple

from ragtide.datasets.cells import literal
from ragtide.datasets.jsonl import decode

_OPENING = re.compile(r"""\s*(?:\[\s*\{\s*['"](?:role|content)['"]|\{\s*"messages")""")
_ROLES = {"human": "user", "ai": "assistant", "bot": "assistant", "developer": "system"}
_SHAPE = 'must be text, or a list of messages such as {"role": "user", "content": "..."}.'


class Chat(NamedTuple):
    question: str
    reference: str | None
    history: list[dict[str, str]]


def read_chat(value: Any, expected: bool) -> Chat | None:
    """Read ChatML messages, or return None for a plain question.

    Raise ValueError for bad messages, or for a plain question where messages are `expected`.
    """
    if isinstance(value, str) and (expected or _OPENING.match(value)):
        value = decode(value.strip())[0] if value.lstrip().startswith("{") else literal(value)
    if isinstance(value, dict):
        value = value.get("messages", [value])
    if not isinstance(value, list):
        if expected:
            raise ValueError(_SHAPE.replace("text, or ", ""))
        return None
    messages = [_message(entry) for entry in value]
    asked = [place for place, message in enumerate(messages) if message["role"] == "user"]
    if not asked:
        raise ValueError('has no message with the role "user". Add the question.')
    history, (question, *after) = messages[: asked[-1]], messages[asked[-1] :]
    replies = [message["content"] for message in after if message["role"] == "assistant"]
    history += [message for message in after if message["role"] == "system"]
    return Chat(question["content"], replies[-1] if replies else None, history)


def _message(entry: object) -> dict[str, str]:
    keys = {str(key).strip().lower(): v for key, v in entry.items()} if isinstance(entry, dict) else {}
    role, content = keys.get("role"), keys.get("content") or ""
    if isinstance(content, list):
        texts = [part.get("text") if isinstance(part, dict) else part for part in content]
        if not all(isinstance(text, str) for text in texts):
            raise ValueError("has a message with a part that is not text. Remove that part.")
        content = "\n".join(map(str, texts))
    if not isinstance(role, str) or not isinstance(content, str):
        raise ValueError(_SHAPE)
    role = _ROLES.get(role := role.strip().lower(), role)
    if role not in ("system", "user", "assistant", "tool", "function"):
        raise ValueError(f'has a message with the role "{role}". Use system, user or assistant.')
    return {"role": role, "content": content}
