"""The lines of a suite that would load a file, as refusals show them."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError

from ragtide.datasets.headers import EITHER, meaning, plain
from ragtide.errors import BadInput

_WRAPPERS = ("text", "content", "value", "message")
_LISTS = ("reference", "contexts", "gold_ids", "history")


class Unclear(BadInput):
    """A refusal that shows the lines to add."""


def choose(what: str, *choices: Mapping[str, object]) -> Unclear:
    """Return a refusal that shows each choice of settings, which are named by dotted keys."""
    if not choices:
        return Unclear(f"{what}.")
    return Unclear(f"{what}, in the suite:\n" + "\nor\n".join(map(_lines, choices[:20])))


def _lines(choice: Mapping[str, object]) -> str:
    sections: dict[str, str] = {}
    options = []
    for key, value in choice.items():
        section, _, name = key.partition(".")
        sections[section] = sections.get(section, f"[{section}]") + f"\n{name} = {quoted(value)}"
        # On the command line, a name such as 2024 or true would not be text.
        is_bare = isinstance(value, str) and re.match(r"(?!true|false|inf|nan)[^\W\d]", value)
        options.append("--set " + shlex.quote(f"{key}={value if is_bare else quoted(value)}"))
    return "\n".join([*sections.values(), f"# on the command line: {' '.join(options)}"])


def quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def search(path: str, value: object) -> Any:
    """Return what a JMESPath finds, or None if it is no path or does not fit the value."""
    try:
        return jmespath.search(path, value)
    except (JMESPathError, TypeError):
        return None


def roots(path: str) -> list[str]:
    """Return the columns that a JMESPath reads, which are none if it is no path."""

    def fields(node: Any) -> list[str]:
        if node["type"] == "field":
            return [node["value"]]
        # In these, all that follows the first step reads that step's result.
        is_chain = node["type"].endswith(("subexpression", "index_expression", "projection", "pipe"))
        steps = [] if node["type"] == "expref" else node["children"][: 1 if is_chain else None]
        return [name for step in steps for name in fields(step)]

    try:
        return fields(jmespath.compile(path).parsed)
    except JMESPathError:
        return []


def path_to(keys: Iterable[str]) -> str:
    steps = (
        key
        if key in ("[]", "[0]")
        else "." + (key if re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII) else quoted(key))
        for key in keys
    )
    return "".join(steps).removeprefix(".") or "@"


def nested(record: Mapping[str, Any]) -> dict[str, str]:
    """Return the likeliest path to each field that the record holds below its top level."""
    found: dict[str, tuple[bool, str]] = {}
    for keys, value in sorted(_leaves(record, ()), key=lambda leaf: len(leaf[0])):
        names = [key for key in keys if key not in ("[]", "[0]")]
        while len(names) > 1 and plain(names[-1]) in _WRAPPERS:
            names.pop()
        field = meaning(names[-1], weak=True)
        if field == EITHER:
            is_expected = isinstance(value, list) or "reference" in map(meaning, names[:-1])
            field = "reference" if is_expected else "answer"
        is_chat = field == "question" and isinstance(value, list) and isinstance(value[0], dict)
        fits = not isinstance(value, list) or is_chat or field in _LISTS
        # The id of a user or of a passage is not the row's.
        is_other = (field == "id" and len(names) > 1) or ("[0]" in keys and len(names) > 1)
        if field and fits and not is_other:
            is_needed = len(keys) > 1 or (field == "reference" and meaning(keys[0]) == EITHER)
            found.setdefault(field, (is_needed, path_to(keys) if len(keys) > 1 else keys[0]))
    return {field: path for field, (is_needed, path) in found.items() if is_needed}


def _leaves(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, dict):
        for key, entry in value.items():
            yield from _leaves(entry, (*keys, key))
    elif value not in (None, "", []):
        yield keys, value
        if isinstance(value, list) and len(value) == 1 and meaning(keys[-1], weak=True) == "answer":
            yield from _leaves(value[0], (*keys, "[0]"))
