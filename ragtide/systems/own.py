"""What a user's own system is given, and what tells one version of it from another."""

from dataclasses import asdict
from typing import Any

from ragtide.language.template import environment, fill
from ragtide.records import SystemInput, digest
from ragtide.suite.literals import request_texts
from ragtide.suite.suite import Suite
from ragtide.suite.systems import Http, Retriever, Service
from ragtide.systems.chat import chat_messages


def system_version(suite: Suite) -> str | None:
    """Return a hash of the versions and addresses of the user's systems, or None if one has no version."""
    versions = [
        own.version and fill(own.version, environment(f"{section}.version", [own.version]))
        for section, own in own_systems(suite).items()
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
        environment(name, [own.url, own.app_id or ""])
        for name, own in own_systems(suite).items()
        if isinstance(own, Http)
    ]


def own_systems(suite: Suite) -> dict[str, Service]:
    sections = {"retriever": suite.retriever, "generator": suite.generator}
    return {name: section for name, section in sections.items() if isinstance(section, Service)}


def arguments(settings: Service, given: SystemInput) -> dict[str, Any]:
    history = chat_messages(given.history)
    return {
        "question": given.question,
        "history": history,
        "messages": [*history, {"role": "user", "content": given.question}],
        "contexts": [asdict(context) for context in given.contexts or ()],
        # A service that names its own sessions is given none in a conversation's first turn.
        "session": given.service_session if settings.session else given.session,
        "top_k": settings.top_k if isinstance(settings, Retriever) else None,
    }
