"""What a user's own system is given, and how its reply is read."""

import re
from dataclasses import asdict
from typing import Any

import jmespath

from ragtide.errors import Rejected
from ragtide.language.template import environment, fill
from ragtide.passages import as_text, plain_contexts
from ragtide.records import Context, SystemInput, SystemOutput, digest, valid_text
from ragtide.suite.literals import request_texts
from ragtide.suite.suite import Suite
from ragtide.suite.systems import Http, OwnGenerator, Retriever, Service
from ragtide.systems.chat import chat_messages


def system_version(suite: Suite) -> str | None:
    """Return a hash of the versions and addresses of the user's systems, or None if one has no version."""
    versions = [
        own.version and fill(own.version, environment(f"{section}.version", [own.version]))
        for section, own in _own_systems(suite).items()
    ]
    if None in versions:
        return None
    # A variable may choose the model or the tenant, wherever in the request it stands.
    texts = request_texts(suite.model_dump(mode="json", include={"retriever", "generator"}))
    values = environment("retriever or generator", texts)
    return digest(versions, system_addresses(suite), values) if versions or values else ""


def system_addresses(suite: Suite) -> list[dict[str, str]]:
    """Return the values of the environment variables in the URLs of the user's systems."""
    return [
        environment(name, [own.url]) for name, own in _own_systems(suite).items() if isinstance(own, Http)
    ]


def _own_systems(suite: Suite) -> dict[str, Service]:
    sections = {"retriever": suite.retriever, "generator": suite.generator}
    return {name: section for name, section in sections.items() if isinstance(section, Service)}


def arguments(settings: Service, given: SystemInput) -> dict[str, Any]:
    history = chat_messages(given.history)
    return {
        "question": given.question,
        "history": history,
        "messages": [*history, {"role": "user", "content": given.question}],
        "contexts": [asdict(context) for context in given.contexts or ()],
        "session": given.session,
        "top_k": settings.top_k if isinstance(settings, Retriever) else None,
    }


def read_output(settings: Service, reply: Any, may_have_contexts: bool = False) -> SystemOutput:
    """Read the answer and contexts from a reply.

    A path that finds nothing is a failure, not an empty answer or an empty retrieval.
    """
    answers = isinstance(settings, OwnGenerator)
    answer = contexts = None
    try:
        if answers:
            found = _find(reply, "answer", settings.answer or ("@" if isinstance(reply, str) else "answer"))
            if found != found:
                raise ValueError("has NaN for an answer.")
            answer = valid_text(as_text(found) or "")
        has_contexts = may_have_contexts and isinstance(reply, dict) and reply.get("contexts") is not None
        if settings.contexts or has_contexts or not answers:
            found = _find(
                reply, "contexts", settings.contexts or ("@" if isinstance(reply, list) else "contexts")
            )
            contexts = _contexts(settings, found)
    except ValueError as error:
        raise Rejected(f"the reply does not fit the suite's paths: it {error}") from None
    return SystemOutput(
        answer, contexts and contexts[: settings.top_k if isinstance(settings, Retriever) else None]
    )


def _find(value: Any, name: str, path: str) -> Any:
    found = jmespath.search(path, value)
    # hits[*].text is [] both where there are no hits and where none of them has a text.
    listed = re.fullmatch(r"(.*)\[\*?\]\..+", path)
    if found is None or (found == [] and listed and jmespath.search(listed[1] or "@", value)):
        keys = f" Its keys are: {', '.join(list(value)[:20])}." if isinstance(value, dict) else ""
        raise ValueError(f'has nothing at {name} = "{path}".{keys}')
    return found


def _contexts(settings: Service, found: Any) -> tuple[Context, ...]:
    entries = []
    for entry in found if isinstance(found, list) else [found]:
        named = {
            key: jmespath.search(path, entry)
            for key in ("source", "score")
            if (path := getattr(settings, key))
        }
        if settings.text:
            named["text"] = _find(entry, "text", settings.text)
        entries.append(entry | named if isinstance(entry, dict) else named or entry)
    return tuple(Context(valid_text(c.text), c.source, c.score) for c in plain_contexts(entries))
