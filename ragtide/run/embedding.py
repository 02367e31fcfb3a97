"""Embeddings for the stages that need them, each text paid for once."""

import secrets
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ragtide.calls.retries import Pool, run_async
from ragtide.calls.session import Calls, Job
from ragtide.calls.tokens import text_tokens
from ragtide.errors import CallFailed, Unreadable
from ragtide.history.embeddings import Embeddings
from ragtide.models.onnx.embedder import LocalEmbedder
from ragtide.models.registry import open_embedder
from ragtide.progress import bar
from ragtide.records import Reply
from ragtide.run.context import Run
from ragtide.suite.validation import identify

Vectors = dict[str, NDArray[np.float32]]


def embedding_cache(run: Run, queries: bool) -> Embeddings:
    settings = run.suite.embedder
    server = open_embedder(settings).server.url if settings.remote else ""
    return Embeddings(run.attempt, f"{server} {identify(settings)} {queries}")


def embed(run: Run, texts: Iterable[str], queries: bool = False) -> tuple[Vectors, dict[str, str]]:
    """Unit vectors by text, and the error for each text that got none. Some models treat queries apart."""
    wanted, cache = list(dict.fromkeys(texts)), embedding_cache(run, queries)
    cache.claim(wanted)
    vectors = cache.get(wanted)
    missing = [text for text in wanted if text not in vectors]
    errors: dict[str, str] = {}
    with bar("Embedding", len(missing)) as advance:

        def keep(batch: list[str], matrix: Any) -> None:
            found = dict(zip(batch, _unit(matrix, len(batch)), strict=True))
            cache.put(found)
            vectors.update(found)
            advance(len(batch))

        if run.suite.embedder.remote:
            errors = run_async(_embed_remotely(run, missing, queries, keep))
        else:
            for batch in batches(sorted(missing, key=len), 64):
                keep(batch, LocalEmbedder()(batch))
    return vectors, errors


def batches(texts: list[str], size: int) -> list[list[str]]:
    return [texts[start : start + size] for start in range(0, len(texts), size)]


async def _embed_remotely(
    run: Run, texts: list[str], queries: bool, keep: Callable[[list[str], Any], None]
) -> dict[str, str]:
    settings = run.suite.embedder
    embedder = open_embedder(settings)
    calls = Calls(run, "embed", settings.model, Pool(embedder.server.name, settings.max_concurrency))
    errors: dict[str, str] = {}

    async def work(batch: list[str]) -> None:
        async def ask(_: int) -> Reply:
            matrix, tokens = await embedder(batch, queries)
            keep(batch, matrix)
            return Reply("", input_tokens=tokens, output_tokens=0)

        try:
            # The vectors are kept in the cache; the journal only counts the call, under a key of its own.
            await calls.get(Job(secrets.token_hex(8), ask, lambda _: None, (sum(map(text_tokens, batch)), 0)))
        except CallFailed as error:
            if len(batch) == 1 or type(error) is not CallFailed:
                errors.update(dict.fromkeys(batch, str(error)))
            else:
                # One text that is too long must not take the others with it.
                for text in batch:
                    await work([text])

    async with embedder.server:
        await calls.pool.each(batches(texts, embedder.batch), work)
    return errors


def _unit(matrix: Any, count: int) -> NDArray[np.float32]:
    try:
        vectors = np.array(matrix, dtype=np.float32)
        norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    except (TypeError, ValueError):
        raise Unreadable("the reply holds no embeddings") from None
    if len(vectors) != count or not (np.isfinite(norms) & (norms > 0)).all():
        raise Unreadable("the reply lacks an embedding for some text")
    return np.asarray(vectors / norms)
