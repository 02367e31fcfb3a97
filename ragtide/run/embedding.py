"""Embeddings for the stages that need them, each text paid for once."""

import secrets
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ragtide.calls.retries import Pool, run_async
from ragtide.calls.session import CallRequest
from ragtide.calls.tokens import text_tokens
from ragtide.errors import CallFailed, Rejected, Unreadable
from ragtide.history.embeddings import Embeddings
from ragtide.models.onnx.embedder import LocalEmbedder
from ragtide.models.registry import Embedder, embedder_identity, open_embedder
from ragtide.progress import bar
from ragtide.records import Reply
from ragtide.run.context import RunContext

Vectors = dict[str, NDArray[np.float32]]


def embed(context: RunContext, texts: Iterable[str], queries: bool = False) -> tuple[Vectors, dict[str, str]]:
    """Return unit vectors by text, and the error for each text that got none. A dry run gets neither.

    Some models treat `queries` apart.
    """
    settings, wanted, only_counts = (
        context.suite.embedder,
        list(dict.fromkeys(texts)),
        context.session.only_counts,
    )
    embedder = open_embedder(settings) if settings.remote else None
    cache = Embeddings(
        context.attempt, f"{embedder.server.url if embedder else ''} {embedder_identity(settings)} {queries}"
    )
    if not only_counts:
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

        if embedder:
            errors = run_async(_embed_remotely(context, embedder, missing, queries, keep, bool(vectors)))
        elif not only_counts:
            for batch in _batches(sorted(missing, key=len), 64):
                keep(batch, LocalEmbedder()(batch))
    return ({}, {}) if only_counts else (vectors, errors)


def _batches(texts: list[str], size: int) -> list[list[str]]:
    return [texts[start : start + size] for start in range(0, len(texts), size)]


async def _embed_remotely(
    context: RunContext,
    embedder: Embedder,
    texts: list[str],
    queries: bool,
    keep: Callable[[list[str], Any], None],
    has_worked: bool,
) -> dict[str, str]:
    settings = context.suite.embedder
    caller = context.session.caller(
        "embed", settings.model, Pool(embedder.server.name, settings.max_concurrency)
    )
    errors: dict[str, str] = {}

    async def work(batch: list[str]) -> None:
        async def send() -> Reply:
            matrix, tokens = await embedder(batch, queries)
            keep(batch, matrix)
            return Reply("", input_tokens=tokens, output_tokens=0)

        try:
            # The vectors are kept in the cache; the journal only counts the call, under a key of its own.
            tokens = sum(map(text_tokens, batch)), 0
            await caller.get(
                CallRequest(secrets.token_hex(8), send, lambda _: None, tokens, likely=lambda: Reply(""))
            )
        except CallFailed as error:
            if len(batch) == 1 or type(error) not in (CallFailed, Rejected):
                errors.update(dict.fromkeys(batch, str(error)))
            else:
                # One text that is too long must not take the others with it.
                for text in batch:
                    await work([text])

    async with embedder.server:
        await caller.pool.each(_batches(texts, embedder.batch), work)
    if not has_worked:
        caller.stop_if_all_refused()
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
