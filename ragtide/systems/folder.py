"""The `folder` retriever: chunks of documents, searched by keyword, by meaning, or by both."""

import copy
import math
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ragtide.datasets.documents.folder import Folder
from ragtide.language.words import terms
from ragtide.records import Context, Document
from ragtide.suite.systems import RETRIEVERS, FolderRetriever, SystemKind

Floats = NDArray[np.float32]
Weights = tuple[NDArray[np.int32] | None, Floats]
"""These are the chunks that have a term, or None for all chunks, and its weight in each."""
_K1, _B = 1.5, 0.75


class FolderIndex:
    """A searchable index of a folder's chunks. Only the documents that its cache lacks are cut and counted.

    For semantic or hybrid search, first set `vectors` to the embeddings of `texts`.
    """

    def __init__(self, folder: Folder, settings: FolderRetriever) -> None:
        # This is imported here because scipy is slow to load.
        from ragtide.systems.term_counts import term_counts

        counts = term_counts(folder, settings)
        self._settings, self._documents = settings, folder.read().documents
        self._spans, self._matrix = counts.spans, counts.matrix
        self._owners = np.repeat(np.arange(len(counts.sizes)), counts.sizes)
        self._columns = {term: column for column, term in enumerate(counts.terms)}
        lengths = self._matrix @ np.ones(len(counts.terms), np.int32)
        self._damping = _K1 * ((1 - _B) + _B * lengths / lengths.mean())
        self._weights: dict[int, Weights] = {}
        self.vectors: Floats | None = None

    def searched_by(self, settings: FolderRetriever) -> Self:
        """Return the same index with another `search` and `top_k`."""
        other = copy.copy(self)
        other._settings = settings
        return other

    @cached_property
    def texts(self) -> list[str]:
        return [document.titled(chunk) for document, chunk in map(self._chunk, range(len(self._spans)))]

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
        top_k = self._settings.top_k
        if len(found) > top_k:
            # All that tie with the last are kept, so that the earliest of them wins.
            found = found[scores[found] >= np.partition(scores[found], -top_k)[-top_k]]
        contexts = []
        for row in found[np.argsort(-scores[found], kind="stable")[:top_k]]:
            document, chunk = self._chunk(row)
            contexts.append(Context(chunk, document.source, float(scores[row])))
        return contexts

    def _chunk(self, row: int) -> tuple[Document, str]:
        document, (start, end) = self._documents[self._owners[row]], self._spans[row].tolist()
        return document, document.text[start:end]

    def _keyword(self, query: str) -> Floats:
        """Return each chunk's BM25 score, in Lucene's form (Kamphuis and others 2020), as bm25s gives it.

        bm25s can only index a corpus whole, and every weight changes with any document. So a term's weights
        are worked out from its counts when a question first has it.
        """
        scores = np.zeros(len(self._spans), np.float32)
        for column in (self._columns[term] for term in dict.fromkeys(terms(query)) if term in self._columns):
            if column not in self._weights:
                self._weights[column] = self._weigh(column)
            rows, weights = self._weights[column]
            if rows is None:
                scores += weights
            else:
                np.add.at(scores, rows, weights)
        return scores

    def _weigh(self, column: int) -> Weights:
        own, size = slice(*self._matrix.indptr[column : column + 2]), len(self._spans)
        rows, counts = self._matrix.indices[own], self._matrix.data[own]
        idf = np.float32(math.log(1 + (size - len(rows) + 0.5) / (len(rows) + 0.5)))
        weights = (idf * (counts / (self._damping[rows] + counts))).astype(np.float32)
        if len(rows) < size / 5:
            return rows, weights
        # For a term as common as many Chinese characters are, adding zeros is faster than picking rows.
        whole = np.zeros(size, np.float32)
        whole[rows] = weights
        return None, whole


def _scaled(scores: Floats) -> Floats:
    span = float(scores.max() - scores.min())
    return np.asarray((scores - scores.min()) / (span or 1))


RETRIEVERS.add("folder", SystemKind(FolderRetriever, None))
