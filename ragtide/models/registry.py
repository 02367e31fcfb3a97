"""Models by vendor. A model is named `VENDOR/NAME`, and each vendor is one file in this package.

VENDORS.add("acme", Vendor(chat=AcmeChat))
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ragtide.calls.server import Server
from ragtide.errors import BadInput
from ragtide.models.onnx.embedder import LocalEmbedder
from ragtide.records import Reply, Request, digest
from ragtide.registry import Registry
from ragtide.suite.literals import with_environment
from ragtide.suite.settings import ChatModel, EmbedderSettings, Endpoint


class Chat(Protocol):
    """A chat model. It raises a kind of `CallFailed` for one call's failure, and `Stopped` for the run's."""

    @property
    def server(self) -> Server: ...

    async def __call__(self, request: Request) -> Reply:
        """Return the model's reply."""


class Embedder(Protocol):
    batch: int
    """One call takes at most this many texts."""

    @property
    def server(self) -> Server: ...

    async def __call__(self, texts: Sequence[str], queries: bool) -> tuple[Any, int | None]:
        """Return one vector for each text, and the tokens used."""


@dataclass(frozen=True)
class Vendor:
    """A vendor's factories. Each takes a section's name and settings, checks them, and makes no call."""

    chat: Callable[[str, ChatModel], Chat] | None = None
    embedder: Callable[[str, EmbedderSettings], Embedder] | None = None


VENDORS = Registry[Vendor]("ragtide.models")


def open_chat(section: str, settings: ChatModel) -> Chat:
    if not (factory := find_vendor(section, settings).chat):
        raise BadInput(f"{section}.model: {settings.vendor} has no chat models. Name another.")
    return factory(section, settings)


def open_embedder(settings: EmbedderSettings) -> Embedder:
    if not (factory := find_vendor("embedder", settings).embedder):
        raise BadInput(f"embedder.model: {settings.vendor} has no embedding models. Name another.")
    return factory("embedder", settings)


def find_vendor(section: str, settings: Endpoint) -> Vendor:
    if not (vendor := VENDORS.get(settings.vendor)):
        known = ", ".join(f'"{name}/NAME"' for name in VENDORS.names())
        raise BadInput(
            f'{section}.model: unknown model "{settings.model}". Use "{settings.EMBEDDED}", '
            f"or one of {known}. "
            'Any OpenAI-compatible server is "openai/NAME".'
        )
    return vendor


def chat_identity(settings: ChatModel) -> str:
    """Return the model and the settings that can change its replies, for a signature."""
    parts = [settings.model, f"temp:{settings.temperature:g}" if settings.temperature is not None else ""]
    if settings.top_p is not None or settings.extra_body or settings.stop:
        extra_body = with_environment("extra_body", settings.extra_body)
        parts.append(f"settings:{digest(settings.top_p, extra_body, settings.stop)[:6]}")
    return "|".join(filter(None, parts))


def embedder_identity(settings: EmbedderSettings) -> str:
    return settings.model if settings.remote else LocalEmbedder.identity


def chat_key(chat: Chat, settings: ChatModel, request: Request) -> str:
    """Return a hash of all that can change the reply, and of nothing else."""
    # Each message is hashed separately, because writing long texts as JSON is slow.
    said = [(m["role"], hashlib.sha256(m["content"].encode()).hexdigest()) for m in request.messages]
    return digest(str(chat.server.url), chat_identity(settings), said, request.schema)
