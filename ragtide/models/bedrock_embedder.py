"""Titan's and Cohere's embedding models on Bedrock."""

import json
from collections.abc import Sequence
from typing import Any

from ragtide.calls.aws import AwsClient
from ragtide.errors import Rejected, Unreadable
from ragtide.suite.settings import EmbedderSettings


class BedrockEmbedder:
    def __init__(self, section: str, settings: EmbedderSettings) -> None:
        self._model = settings.model.removeprefix("bedrock/")
        self.server = AwsClient(section, settings, "bedrock-runtime", self._model)
        self._cohere = "cohere" in self._model
        self.batch = 96 if self._cohere else 1

    async def __call__(self, texts: Sequence[str], queries: bool) -> tuple[Any, int | None]:
        cohere = self._cohere
        kind = "search_query" if queries else "search_document"
        # Cohere would otherwise truncate a long text silently.
        body = (
            {"texts": list(texts), "input_type": kind, "truncate": "NONE"}
            if cohere
            else {"inputText": texts[0]}
        )
        try:
            reply = await self.server.call(
                "invoke_model", modelId=self._model, body=json.dumps(body), contentType="application/json"
            )
        except Rejected as error:
            # The ARN of a provisioned model does not name its maker, so Cohere's format is tried next.
            if cohere or not any(word in str(error) for word in ("inputText", "texts", "input_type")):
                raise
            self._cohere = True
            return await self(texts, queries)
        try:
            found = json.loads(reply["body"])
            vectors = found["embeddings"] if cohere else [found["embedding"]]
            counted = reply["ResponseMetadata"]["HTTPHeaders"].get("x-amzn-bedrock-input-token-count")
            tokens = int(counted) if counted else found.get("inputTextTokenCount")
            return vectors["float"] if isinstance(vectors, dict) else vectors, tokens
        except (LookupError, TypeError, ValueError):
            raise Unreadable("the reply holds no embeddings") from None
