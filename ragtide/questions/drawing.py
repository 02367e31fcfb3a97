"""Which passages questions are written from: every document in turn, and every passage before any again."""

import re
from collections import Counter, deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from ragtide.datasets.documents.folder import Folder
from ragtide.language.sentences import sentences
from ragtide.language.words import is_chinese, length
from ragtide.records import Document, digest
from ragtide.suite.systems import FolderRetriever
from ragtide.systems.folder import FolderIndex
from ragtide.systems.term_counts import chunks

_SIZE, _CHINESE_SIZE = 1500, 700
"""A passage has at most this many characters."""
_LEAST_WORDS = 4
_DRAWS_A_SENTENCE = 2
_FOCUS = 60
_MOST_SEARCHES = 50
_HEADING = re.compile(r"^#{1,6} +(.{1,200})", re.M)
_TABLE = re.compile(r"^([^|\n]*+\|.*+)(?:\n[^|\n]*+\|.*+)+", re.M)


@dataclass(frozen=True)
class Passage:
    source: str
    text: str
    heading: str = ""
    """This holds the document's title, the section's, and the first row of each table in the passage."""


@dataclass(frozen=True)
class Draw:
    """What one draft is to be written from."""

    kind: str
    passages: tuple[Passage, ...]
    focus: str = ""
    """A passage that was drawn before comes with the first words of a sentence to ask about."""


class Drawer:
    """Draws from the folder's documents, or from those among `sources`, in an order that the seed fixes."""

    def __init__(self, folder: Folder, sources: Collection[str] | None, seed: int) -> None:
        self._folder, self._seed = folder, seed
        documents = [one for one in folder.read().documents if sources is None or one.source in sources]
        self._documents = sorted(documents, key=lambda one: digest(seed, one.source))
        self._titles = {one.source: one.title or one.source for one in documents}
        self._fresh = self._each_passage()
        self._drawn: deque[Passage] = deque()
        self._times: Counter[Passage] = Counter()
        self._made: set[Draw] = set()

    def draw(self, kind: str) -> Draw | None:
        """Return the next draw of this kind, or None if the documents have no more to give."""
        if kind == "two_documents" and len(self._titles) < 2:
            return None
        # Each try at a pair is a search, and unrelated documents would fail them all.
        for passage in islice(self._candidates(), _MOST_SEARCHES if kind == "two_documents" else None):
            if found := self._from(passage, kind):
                return found
        return None

    def search(self, query: str) -> list[Passage]:
        """Return the passages of the whole folder that match best by keyword."""
        return [Passage(found.source or "", found.text) for found in self._index.search(query, None)]

    def _candidates(self) -> Iterator[Passage]:
        """Yield the passages that were never drawn, and then the others, beginning with the longest ago."""
        for passage in self._fresh:
            self._drawn.append(passage)
            yield passage
        for _ in range(len(self._drawn)):
            self._drawn.rotate(-1)
            yield self._drawn[-1]

    def _from(self, passage: Passage, kind: str) -> Draw | None:
        times = self._times[passage]
        own = [one for one in sentences(passage.text) if length(one) >= _LEAST_WORDS] or [passage.text]
        if times >= _DRAWS_A_SENTENCE * len(own):
            return None
        passages: tuple[Passage, ...] = (passage,)
        if kind == "two_documents":
            if not (partner := self._partner(passage)):
                return None
            passages += (partner,)
        found = Draw(kind, passages, own[times % len(own)][:_FOCUS] if times else "")
        if found in self._made:
            return None
        self._made.add(found)
        self._times[passage] += 1
        return found

    def _partner(self, passage: Passage) -> Passage | None:
        for other in self.search(passage.text):
            if (
                other.source != passage.source
                and other.source in self._titles
                and other.text not in passage.text
            ):
                return Passage(other.source, other.text, self._titles[other.source])
        return None

    @cached_property
    def _index(self) -> FolderIndex:
        # A long document's own passages come first, and must leave room for another's.
        return FolderIndex(self._folder, FolderRetriever(path=Path(), top_k=100))

    def _each_passage(self) -> Iterator[Passage]:
        waiting, seen = deque(map(self._passages, self._documents)), set()
        while waiting:
            own = waiting.popleft()
            if passage := next((one for one in own if one.text not in seen), None):
                seen.add(passage.text)
                waiting.append(own)
                yield passage

    def _passages(self, document: Document) -> Iterator[Passage]:
        text = document.text
        size = _CHINESE_SIZE if is_chinese(text[:5000]) else _SIZE
        cut = list(chunks(text, FolderRetriever(path=Path(), chunk_size=size, chunk_overlap=0)))
        headings = [(found.start(), found[1]) for found in _HEADING.finditer(text)]
        tables = [(found.span(), found[1][:size]) for found in _TABLE.finditer(text)]
        for start, chunk in sorted(cut, key=lambda one: digest(self._seed, one[1])):
            if length(_HEADING.sub("", chunk)) >= _LEAST_WORDS:
                section = [words for at, words in headings if at <= start][-1:]
                rows = [row for (first, last), row in tables if first < start + len(chunk) and last > start]
                lines = dict.fromkeys([document.title or document.source, *section, *rows])
                yield Passage(document.source, chunk, "\n".join(lines))
