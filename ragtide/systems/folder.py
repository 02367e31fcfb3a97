"""The `folder` retriever: chunks of documents, searched by keyword, by meaning, or by both."""

import logging
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from semantic_text_splitter import TextSplitter

from ragtide.language.words import terms
from ragtide.records import Context, Document
from ragtide.suite.systems import RETRIEVERS, FolderRetriever, SystemKind

Floats = NDArray[np.float32]
_LONG_LINE = 20_000


def chunks(text: str, settings: FolderRetriever) -> Iterator[str]:
    """Yield a document's chunks.

    For each chunk the splitter scans to the end of the sentence, which takes quadratic time on an endless
    one. So a text with a very long line is shown to it a few chunks at a time.
    """
    size = settings.chunk_size
    splitter = TextSplitter(size, overlap=settings.overlap)
    window = 8 * size if max(map(len, text.split("\n"))) > _LONG_LINE else len(text)
    start = 0
    while start + window < len(text):
        step = window
        for offset, chunk in splitter.chunk_indices(text[start : start + window]):
            # This chunk may have been cut short by the window's end, so the next window begins with it.
            if offset > window - 2 * size:
                step = offset
                break
            yield chunk
        start += step
    yield from splitter.chunks(text[start:])


class FolderIndex:
    """A searchable index of chunks.

    For semantic or hybrid search, first set `vectors` to the embeddings of `texts`.
    """

    def __init__(self, documents: Sequence[Document], settings: FolderRetriever) -> None:
        # bm25s is imported here because it is slow to load. It sets its own logger to DEBUG.
        import bm25s

        logging.getLogger("bm25s").setLevel(logging.WARNING)
        self._settings = settings
        self._chunks = [
            (document, chunk) for document in documents for chunk in chunks(document.text, settings)
        ]
        # A chunk often names its subject only in the document's title.
        self.texts = [f"{document.title}\n{chunk}".strip() for document, chunk in self._chunks]
        self.vectors: Floats | None = None
        self._bm25 = bm25s.BM25()
        if settings.search != "semantic":
            # The placeholder keeps bm25s from failing on a corpus that has no word at all.
            self._bm25.index([terms(text) or [" "] for text in self.texts], show_progress=False)

    def search(self, query: str, vector: Floats | None) -> list[Context]:
        if self.vectors is None or vector is None:
            scores = self._keyword(query)
            # A chunk that shares no word with the question was not found.
            found = np.flatnonzero(scores > 0)
        else:
            scores = self.vectors @ vector
            found = np.arange(len(scores))
            if self._settings.search == "hybrid":
                scores = (_scaled(scores) + _scaled(self._keyword(query))) / 2
        best = found[np.argsort(-scores[found], kind="stable")[: self._settings.top_k]]
        return [Context(self._chunks[i][1], self._chunks[i][0].source, float(scores[i])) for i in best]

    def _keyword(self, query: str) -> Floats:
        words = list(dict.fromkeys(terms(query)))
        return self._bm25.get_scores(words) if words else np.zeros(len(self.texts), np.float32)


def _scaled(scores: Floats) -> Floats:
    span = float(scores.max() - scores.min())
    return np.asarray((scores - scores.min()) / (span or 1))


RETRIEVERS.add("folder", SystemKind(FolderRetriever, None))
