"""The provider for each section of a suite. Making one checks its settings and calls nothing."""

import hashlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from ragtide.models.openai_chat import OpenAIChat
from ragtide.models.openai_embedder import OpenAIEmbedder
from ragtide.records import Reply, Request, SystemInput, SystemOutput, digest
from ragtide.suite.literals import with_environment
from ragtide.suite.settings import ChatModel, Embedder, Generator
from ragtide.suite.suite import Suite
from ragtide.suite.systems import BedrockRetriever, Http, Python
from ragtide.systems.http import HttpSystem
from ragtide.systems.python import PythonSystem

if TYPE_CHECKING:
    from ragtide.metrics.local.judge import LocalJudge

# Bedrock's providers and the local judge are imported on use, because they are slow to load.


class Server(Protocol):
    @property
    def name(self) -> str: ...

    async def __aenter__(self) -> object: ...

    async def __aexit__(self, *_: object) -> None: ...


class ModelServer(Server, Protocol):
    @property
    def url(self) -> object: ...


class Chat(Protocol):
    @property
    def server(self) -> ModelServer: ...

    async def __call__(self, request: Request, cutoffs: int = 0) -> Reply:
        """Each earlier cut-off doubles the room for the reply."""


class Embeds(Protocol):
    batch: int

    @property
    def server(self) -> ModelServer: ...

    async def __call__(self, texts: Sequence[str], queries: bool) -> tuple[Any, int | None]:
        """One vector for each text, and the tokens used."""


class System(Protocol):
    """A service that retrieves, answers, or does both."""

    @property
    def server(self) -> Server: ...

    async def __call__(self, ask: SystemInput) -> SystemOutput: ...


def chat_identity(settings: ChatModel) -> str:
    """The model and the settings that can change its verdicts, for a signature."""
    parts = [settings.model, f"temp:{settings.temperature:g}" if settings.temperature is not None else ""]
    if settings.top_p is not None or settings.extra_body or settings.stop:
        extra_body = with_environment("extra_body", settings.extra_body)
        parts.append(f"settings:{digest(settings.top_p, extra_body, settings.stop)[:6]}")
    return "|".join(filter(None, parts))


def chat_key(chat: Chat, settings: ChatModel, request: Request) -> str:
    """All that can change the reply, and nothing else."""
    # Hashed apart, as writing long texts as JSON is slow.
    said = [(m["role"], hashlib.sha256(m["content"].encode()).hexdigest()) for m in request.messages]
    return digest(str(chat.server.url), chat_identity(settings), said, request.schema)


def local_judge() -> "LocalJudge":
    from ragtide.metrics.local.judge import LocalJudge

    return LocalJudge()


def open_chat(section: str, settings: ChatModel) -> Chat:
    if not settings.on_bedrock:
        return OpenAIChat(section, settings)
    from ragtide.models.bedrock_chat import BedrockChat

    return BedrockChat(section, settings)


def open_embedder(settings: Embedder) -> Embeds:
    if not settings.on_bedrock:
        return OpenAIEmbedder(settings)
    from ragtide.models.bedrock_embedder import BedrockEmbedder

    return BedrockEmbedder(settings)


def open_system(section: str, suite: Suite) -> System | None:
    """The suite's retriever or generator, if it is a service and not a folder or a chat model."""
    settings = suite.retriever if section == "retriever" else suite.generator
    if isinstance(settings, Http):
        return HttpSystem(section, settings)
    if isinstance(settings, Python):
        return PythonSystem(section, settings)
    if not isinstance(suite.retriever, BedrockRetriever):
        return None
    from ragtide.systems.bedrock import Retrieve, RetrieveAndGenerate

    if not isinstance(settings, Generator):
        return Retrieve(suite.retriever) if settings else None
    return RetrieveAndGenerate(suite.retriever, settings) if settings.api == "retrieve_and_generate" else None
