"""The shape of a reply, and the paths that its parts are likely to have. No value of the reply is shown."""

import json
import re
from collections import defaultdict
from typing import Any

_NAMES = {
    "answer": "answer|delta|token|content|text|response|reply|output|result|completion",
    "text": "text|content|body|chunk|passage|snippet",
    "source": "source|file|doc.*(name|id)|ur[il]|path|title|name|id$",
    "score": "score|sim|relevance",
    "input_tokens": "(input|prompt).?tokens|(usage|tokens)\\.(in|input|prompt)$",
    "output_tokens": "(output|completion).?tokens|(usage|tokens)\\.(out|output|completion)$",
    "session": "(session|conversation|thread)(.?id)?$",
}
"""These regexes match the usual names of each part. An earlier alternative is a likelier one."""
_KINDS = {str: "text", bool: "true or false", type(None): "null", list: "an empty list", dict: "empty"}
_DEEPEST = 12
Leaves = dict[str, list[Any]]


def shape(value: Any, is_events: bool) -> dict[str, str]:
    """Return each path that leads to values of the reply, with their kind and number."""
    return {
        path: _KINDS.get(type(found[0]), "a number") + (f" × {len(found)}" if len(found) > 1 else "")
        for path, found in _leaves(value, is_events).items()
    }


def suggest(value: Any, is_events: bool) -> dict[str, str]:
    """Return a likely path for each setting that the reply seems to have a value for."""
    leaves = _leaves(value, is_events)
    texts = {
        path: sum(len(text) for text in found if isinstance(text, str))
        for path, found in leaves.items()
        if any(isinstance(text, str) for text in found)
    }
    numbers = [path for path, found in leaves.items() if isinstance(found[0], int | float)]
    # Of two paths with the same key, the one that more events have is likelier the answer's.
    texts = dict(sorted(texts.items(), key=lambda entry: -len(leaves[entry[0]])))
    listed = [path for path in texts if "[]" in path]
    single = [path for path in texts if path not in listed]
    found = {
        "answer": _named("answer", single) or max(single, key=lambda path: texts[path], default=None),
        "session": _named("session", single),
        **{name: _named(name, numbers) for name in ("input_tokens", "output_tokens")},
    }
    if listed:
        contexts, _, text = max(listed, key=lambda path: texts[path]).rpartition("[]")
        start = f"{contexts}[]."
        others = [path.removeprefix(start) for path in leaves if path.startswith(start)]
        others = [path for path in others if path != text[1:]]
        found |= {"contexts": f"{contexts}[]" if is_events else contexts or "@", "text": text[1:]}
        found |= {name: _named(name, others) for name in ("source", "score")}
    elif isinstance(value, dict):
        # The value may be one passage.
        found["text"] = _named("text", single)
    if is_events and value and (last := _event_path(value[-1])[0]) not in (found["answer"] or ""):
        found["done"] = last
    return {name: path for name, path in found.items() if path}


def _named(name: str, paths: list[str]) -> str | None:
    """Return the path whose keys are most like the usual names of this part."""
    for pattern in re.split(r"\|(?![^(]*\))", _NAMES[name]):
        for path in paths:
            # An answer is told by its own key, as an `answer_id` or a `message.role` is none.
            wanted = rf"(^|\.)({pattern})$" if name == "answer" else pattern
            # The data of a plain-text event has only the event's name.
            keys = path.rpartition("].data")[2] or "".join(path.split("'")[1:2])
            if re.search(wanted, keys, re.IGNORECASE):
                return path
    return None


def _leaves(value: Any, is_events: bool) -> Leaves:
    found: Leaves = defaultdict(list)
    if not is_events:
        _walk(value, "", found)
    for path, data in map(_event_path, value if is_events else ()):
        _walk(data, f"{path}.data", found)
    return found


def _event_path(event: dict[str, Any]) -> tuple[str, Any]:
    """Return the path to events of this kind, and the event's data without the key that names the kind."""
    data, key, name = event["data"], "event", event["event"]
    if data == "[DONE]":
        return "[?data=='[DONE]']", None
    for inner in ("event", "type") if isinstance(data, dict) else ():
        if isinstance(data.get(inner), str):
            key, name = f"data.{inner}", data[inner]
            data = {other: entry for other, entry in data.items() if other != inner}
            break
    quoted = name.replace("'", "\\'")
    return f"[?{key}=='{quoted}']", data


def _walk(value: Any, path: str, found: Leaves, depth: int = 0) -> None:
    if isinstance(value, dict) and value and depth < _DEEPEST:
        for key, entry in value.items():
            name = (
                key if re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII) else json.dumps(key, ensure_ascii=False)
            )
            _walk(entry, f"{path}.{name}" if path else name, found, depth + 1)
    elif isinstance(value, list) and value and depth < _DEEPEST:
        for entry in value:
            # OpenAI's format puts its one answer in a list.
            _walk(entry, path + ("[0]" if path.endswith("choices") else "[]"), found, depth + 1)
    else:
        found[path or "@"].append(value)
