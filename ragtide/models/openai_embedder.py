"""An embedding model on an OpenAI-compatible server."""

from collections.abc import Sequence
from typing import Any

from ragtide.errors import Unreadable
from ragtide.models.openai_server import OpenAIServer, token_count
from ragtide.suite.settings import EmbedderSettings


class OpenAIEmbedder:
    batch = 10
    """DashScope takes at most this many texts in one call."""

    def __init__(self, section: str, settings: EmbedderSettings) -> None:
        self.server = OpenAIServer(section, settings)

    async def __call__(self, texts: Sequence[str], queries: bool) -> tuple[Any, int | None]:
        body = {"model": self.server.model, "input": list(texts), "encoding_format": "float"}
        reply = await self.server.post("embeddings", body)
        try:
            rows = sorted(reply["data"], key=lambda row: row.get("index", 0))
            return [row["embedding"] for row in rows], token_count(reply, "prompt_tokens")
        except (LookupError, TypeError, AttributeError):
            raise Unreadable("the reply holds no embeddings") from None
