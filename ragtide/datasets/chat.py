"""ChatML: the last user message is the question, and the assistant's reply to it the reference."""

import re
from typing import Any, NamedTuple

from ragtide.datasets.cells import literal, structure
from ragtide.datasets.headers import EITHER, meaning
from ragtide.datasets.jsonl import decode

_FIRST_KEY = r"""['"](?:role|content|speaker|type['"]: ?['"](?:human|ai|system))['"]"""
_OPENING = re.compile(rf'\s*(?:\[\s*\{{\s*{_FIRST_KEY}|\{{\s*"messages")')
_ROLES = {"human": "user", "ai": "assistant", "bot": "assistant", "agent": "assistant", "developer": "system"}
_ROLES |= dict.fromkeys(("用户", "用戶", "使用者"), "user") | dict.fromkeys(("助手", "客服"), "assistant")
_SPEAKER = re.compile(rf"(?im)^\s*(user|assistant|system|{'|'.join(_ROLES)})\s*[:：]")
_PAIR = ("user", "assistant")
_SIDES = {"question": "user", "user": "user", **dict.fromkeys(("answer", "assistant", EITHER), "assistant")}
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


def read_history(value: Any) -> list[dict[str, str]]:
    """Read earlier turns: messages, pairs of a question and its answer, or lines such as "User: ..."."""
    if isinstance(value := structure(value), str):
        before, *said = _SPEAKER.split(value)
        if before.strip() not in ("", "[]"):
            raise ValueError(_SHAPE.replace("text, or ", ""))
        value = [
            {"role": role, "content": text.strip()} for role, text in zip(said[::2], said[1::2], strict=True)
        ]
    messages = []
    for entry in value if isinstance(value, list) else [value]:
        if isinstance(entry, dict) and not {"role", "speaker", "type"} & set(map(str.lower, entry)):
            sides = {_SIDES.get(meaning(key) or _ROLES.get(key) or key): text for key, text in entry.items()}
            entry = [sides.get("user"), sides.get("assistant")]
        if not isinstance(entry, list) or len(entry) != 2 or not isinstance(entry[0], str):
            messages.append(_message(entry))
        elif entry[0] in (*_ROLES, "user", "assistant", "system"):
            messages.append(_message({"role": entry[0], "content": entry[1]}))
        else:
            messages += [_message({"role": r, "content": t}) for r, t in zip(_PAIR, entry, strict=True)]
    return messages


def as_turns(messages: list[Any]) -> list[dict[str, Any]]:
    """Return a logged conversation, in which the replies are the system's, as Bedrock lays out turns."""
    turns: list[dict[str, Any]] = []
    for entry in messages:
        message = _message(entry)
        if message["role"] == "user":
            turns.append({"prompt": {"content": [{"text": message["content"]}]}})
        elif message["role"] == "assistant" and turns:
            turns[-1]["output"] = {"text": message["content"]}
            if isinstance(context := entry.get("context"), str):
                turns[-1]["output"]["retrievedPassages"] = {
                    "retrievalResults": [{"content": {"text": context}}]
                }
    return turns


def _message(entry: object) -> dict[str, str]:
    keys = {str(key).strip().lower(): v for key, v in entry.items()} if isinstance(entry, dict) else {}
    role = keys.get("role") or keys.get("speaker") or keys.get("type")
    content = keys.get("content") or keys.get("text") or ""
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
