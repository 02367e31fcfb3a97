"""Where documents are cut into chunks, and how often each term is in each chunk.

All of this depends on one document alone, so it is kept from run to run and made only for new documents.
"""

import json
from array import array
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from semantic_text_splitter import TextSplitter

from ragtide.datasets.documents.cache import FolderCache
from ragtide.datasets.documents.folder import Folder
from ragtide.language.words import terms
from ragtide.records import Document, digest
from ragtide.suite.systems import FolderRetriever

_LONG_LINE = 20_000
_ARRAYS = ("sizes", "spans", "counts", "rows", "columns")


@dataclass(frozen=True)
class TermCounts:
    hashes: list[str]
    """These name the documents, in order."""
    sizes: NDArray[np.int64]
    """Each document has this many chunks."""
    spans: NDArray[np.int64]
    """Each chunk has a row with its start and its end in the document's text."""
    terms: list[str]
    matrix: sparse.spmatrix
    """This has a row for each chunk and a column for each term. `term_counts` gives it by column (CSC)."""


def term_counts(folder: Folder, settings: FolderRetriever) -> TermCounts:
    """Return the counts of the folder's documents, and bring its cache up to date."""
    name, hashes = f"index-{settings.chunk_size}-{settings.overlap}", folder.document_hashes()
    cache, version = folder.cache, digest(hashes).encode()
    counts = _load(cache, name)
    if counts is None or counts.hashes != hashes:
        counts = counts or _EMPTY
        known = set(counts.hashes)
        documents = zip(hashes, folder.read().documents, strict=True)
        new = {own: document for own, document in documents if own not in known}
        counts = _select(_extended(counts, new, settings), hashes)
        _save(cache, name, counts, version)
    # The indexes for other settings must not keep the words of deleted documents either.
    for other in cache.indexes():
        if cache.load(other, "version") != {"version": version}:
            if old := _load(cache, other):
                known = set(old.hashes)
                _save(cache, other, _select(old, [own for own in hashes if own in known]), version)
            else:
                cache.remove(other)
    cache.mark_used(name)
    return counts


def chunks(text: str, settings: FolderRetriever) -> Iterator[tuple[int, str]]:
    """Yield a document's chunks, each after its place in the text.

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
            yield start + offset, chunk
        start += step
    for offset, chunk in splitter.chunk_indices(text[start:]):
        yield start + offset, chunk


_EMPTY = TermCounts(
    [], np.zeros(0, np.int64), np.zeros((0, 2), np.int64), [], sparse.csc_matrix((0, 0), dtype=np.int32)
)


def _extended(old: TermCounts, documents: Mapping[str, Document], settings: FolderRetriever) -> TermCounts:
    """Return the counts with those of more documents, which are given by hash, after them."""
    column_of = {term: column for column, term in enumerate(old.terms)}
    kept = old.matrix.tocsr()
    sizes, spans, counts, columns, ends = array("q"), array("q"), array("i"), array("i"), array("q")
    for document in documents.values():
        found = list(chunks(document.text, settings))
        sizes.append(len(found))
        for start, chunk in found:
            spans.extend((start, start + len(chunk)))
            # The placeholder keeps the mean length above zero in a corpus that has no word at all.
            counted = Counter(terms(document.titled(chunk)) or [" "])
            columns.extend([column_of.setdefault(term, len(column_of)) for term in counted])
            counts.extend(counted.values())
            ends.append(kept.nnz + len(counts))
    bounds = np.append(kept.indptr, ends)
    return TermCounts(
        [*old.hashes, *documents],
        np.append(old.sizes, sizes),
        np.append(old.spans, spans).reshape(-1, 2),
        list(column_of),
        sparse.csr_matrix(
            (np.append(kept.data, counts), np.append(kept.indices, columns), bounds),
            shape=(len(bounds) - 1, len(column_of)),
        ),
    )


def _select(counts: TermCounts, hashes: Sequence[str]) -> TermCounts:
    """Return the counts of these documents, in this order, without the terms that none of them has."""
    place = {own: at for at, own in enumerate(counts.hashes)}
    chosen = np.array([place[own] for own in hashes], np.int64)
    sizes = counts.sizes[chosen]
    moves = np.cumsum(counts.sizes)[chosen] - np.cumsum(sizes)
    rows = np.arange(sizes.sum()) + np.repeat(moves, sizes)
    matrix = counts.matrix.tocsr()[rows].tocsc()
    used = np.diff(matrix.indptr) > 0
    return TermCounts(
        list(hashes), sizes, counts.spans[rows], list(compress(counts.terms, used)), matrix[:, used]
    )


def _save(cache: FolderCache, name: str, counts: TermCounts, version: bytes) -> None:
    """Keep the counts. `version` names a state of the folder that has all their documents."""
    matrix = counts.matrix
    narrow = matrix.data.astype(np.min_scalar_type(matrix.data.max(initial=0)))
    values = counts.sizes, counts.spans, narrow, matrix.indices, matrix.indptr
    names = json.dumps([counts.hashes, counts.terms, [one.dtype.str for one in values]])
    parts = {part: one.tobytes() for part, one in zip(_ARRAYS, values, strict=True)}
    cache.save(name, parts | {"names": names.encode(), "version": version})


def _load(cache: FolderCache, name: str) -> TermCounts | None:
    if not (parts := cache.load(name, "names", *_ARRAYS)):
        return None
    hashes, words, types = json.loads(parts["names"])
    sizes, spans, *matrix = (
        np.frombuffer(parts[part], kind) for part, kind in zip(_ARRAYS, types, strict=True)
    )
    shape = len(spans) // 2, len(words)
    return TermCounts(
        hashes, sizes, spans.reshape(-1, 2), words, sparse.csc_matrix(tuple(matrix), shape=shape)
    )
