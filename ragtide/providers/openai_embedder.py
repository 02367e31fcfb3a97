"""An embedding model on an OpenAI-compatible server."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ragtide.errors import Unreadable
from ragtide.providers.openai_server import OpenAIServer, token_count
from ragtide.suite.settings import Embedder


class OpenAIEmbedder:
    BATCH = 10
    """The most texts that DashScope takes in one call."""

    def __init__(self, settings: Embedder) -> None:
        self.server = OpenAIServer("embedder", settings)

    async def __call__(self, texts: Sequence[str]) -> tuple[NDArray[np.float32], int | None]:
        """Unit vectors in the order of the texts, and the tokens used."""
        body = {"model": self.server.model, "input": list(texts), "encoding_format": "float"}
        reply = await self.server.post("embeddings", body)
        try:
            rows = sorted(reply["data"], key=lambda row: row.get("index", 0))
            vectors = np.array([row["embedding"] for row in rows], dtype=np.float32)
            norms = np.linalg.norm(vectors, axis=1, keepdims=True)
        except (LookupError, TypeError, ValueError, AttributeError):
            raise Unreadable("the reply holds no embeddings") from None
        if len(vectors) != len(texts) or not (np.isfinite(norms) & (norms > 0)).all():
            raise Unreadable("the reply lacks an embedding for some text")
        return vectors / norms, token_count(reply, "prompt_tokens")
