"""The `folder` retriever: chunks of documents, searched by keyword, by meaning, or by both."""

import logging
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from semantic_text_splitter import TextSplitter

from ragtide.language.words import terms
from ragtide.records import Context, Document
from ragtide.suite.systems import RETRIEVERS, FolderRetriever, SystemKind

Floats = NDArray[np.float32]


class FolderIndex:
    """A searchable index of chunks.

    For semantic or hybrid search, first set `vectors` to the embeddings of `texts`.
    """

    def __init__(self, documents: Sequence[Document], settings: FolderRetriever) -> None:
        # bm25s is imported here because it is slow to load. It sets its own logger to DEBUG.
        import bm25s

        logging.getLogger("bm25s").setLevel(logging.WARNING)
        self._settings = settings
        splitter = TextSplitter(settings.chunk_size, overlap=settings.overlap)
        self._chunks = [
            (document, chunk) for document in documents for chunk in splitter.chunks(document.text)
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
