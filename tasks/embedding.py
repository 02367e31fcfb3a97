"""Embeddings for the stages that need them, each text paid for once."""

import secrets
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from ragtide.errors import CallFailed
from ragtide.history.reuse import Embeddings
from ragtide.metrics.cost import text_tokens
from ragtide.progress import bar
from ragtide.providers.local.embedder import LocalEmbedder
from ragtide.providers.openai_embedder import OpenAIEmbedder
from ragtide.providers.pool import run_async
from ragtide.records import Reply
from ragtide.tasks.calls import Calls, Job
from ragtide.tasks.check import identify
from ragtide.tasks.run import Run

Vectors = dict[str, NDArray[np.float32]]


def embedding_cache(run: Run) -> Embeddings:
    settings = run.suite.embedder
    server = OpenAIEmbedder(settings).server.url if settings.remote else ""
    return Embeddings(run.attempt, f"{server} {identify(settings)}")


def embed(run: Run, texts: Iterable[str]) -> tuple[Vectors, dict[str, str]]:
    """Unit vectors by text, and the error for each text that got none."""
    wanted, cache = list(dict.fromkeys(texts)), embedding_cache(run)
    vectors = cache.get(wanted)
    missing = [text for text in wanted if text not in vectors]
    errors: dict[str, str] = {}
    with bar("Embedding", len(missing)) as advance:

        def keep(batch: list[str], matrix: NDArray[np.float32]) -> None:
            found = dict(zip(batch, matrix, strict=True))
            cache.put(found)
            vectors.update(found)
            advance(len(batch))

        if run.suite.embedder.remote:
            errors = run_async(_embed_remotely(run, OpenAIEmbedder(run.suite.embedder), missing, keep))
        else:
            for batch in _batches(sorted(missing, key=len), 64):
                keep(batch, LocalEmbedder()(batch))
    return vectors, errors


async def _embed_remotely(
    run: Run,
    embedder: OpenAIEmbedder,
    texts: list[str],
    keep: Callable[[list[str], NDArray[np.float32]], None],
) -> dict[str, str]:
    calls = Calls(run, "embed", run.suite.embedder, embedder.server.name)
    errors: dict[str, str] = {}

    async def work(batch: list[str]) -> None:
        async def ask(_: int) -> Reply:
            matrix, tokens = await embedder(batch)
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
        await calls.pool.each(_batches(texts, embedder.BATCH), work)
    return errors


def _batches(texts: list[str], size: int) -> list[list[str]]:
    return [texts[start : start + size] for start in range(0, len(texts), size)]
