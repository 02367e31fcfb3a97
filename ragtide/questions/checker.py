"""Each question's state against the documents as they are now. No model is asked."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from ragtide.language.quotes import as_quote, normal
from ragtide.language.words import length
from ragtide.questions.corpus import Corpus
from ragtide.questions.edits import OldWords, new_words
from ragtide.questions.lost import TELLING_EVIDENCE, TELLING_REFERENCE, Lost
from ragtide.questions.states import Anchor, Checked, Edit, Memory, Question


class Checker:
    """Checks questions. `sources_of` gives the documents that each gold id names, and `hashes` theirs."""

    def __init__(
        self,
        corpus: Corpus,
        hashes: Mapping[str, str],
        sources_of: Mapping[str, Sequence[str]],
        memory: Memory,
    ) -> None:
        self._corpus, self._hashes, self._memory = corpus, hashes, memory
        # A gold id that named a document, which is missing now, does not name another one by its ending.
        self._sources_of = {
            gold: own for gold, own in sources_of.items() if gold in hashes or gold not in memory.former
        }
        self._questions: Sequence[Question] = ()
        self._known: dict[str, list[str]] = {}

    def check(self, questions: Sequence[Question]) -> list[Checked]:
        self._questions = questions
        checked = {one.id: Checked(one.id, {gold: gold for gold in one.gold_ids}) for one in questions}
        lost = [own for one in questions for own in self._check_in_place(one, checked[one.id])]
        wanted = (
            quote
            for one in lost
            for quote in (one.quote * one.is_telling, as_quote(one.old.text), *one.pieces())
        )
        holders = self._corpus.holders(set(wanted))
        for one in lost:
            self._follow(one, checked[one.question.id], holders)
        return list(checked.values())

    def _check_in_place(self, question: Question, found: Checked) -> Iterator[Lost]:
        """Settle what the gold documents show, and yield the words that have to be looked for elsewhere."""
        known = self._memory.anchors.get(question.id, ())
        anchors = {anchor.quote: anchor for anchor in known}
        for gold in question.gold_ids:
            if gold not in self._sources_of and (source := self._renamed(gold, known)):
                found.gold_ids[gold] = source
                found.states.add("moved")
        homes = self._homes(found)
        texts = [text for text in question.evidence if as_quote(text)]
        if not texts and question.gold_ids:
            texts = self._reference(question, homes, anchors)
        for text in texts:
            quote = as_quote(text)
            if home := next((source for source in homes if self._corpus.holds(source, quote)), None):
                found.states.add("intact")
                found.anchors.append(self._anchor(quote, homes[home], home))
            else:
                anchor = anchors.get(quote)
                old = anchor and OldWords.within(anchor.passage, quote)
                yield Lost(question, quote, anchor, old or OldWords(text))
        if not texts:
            found.anchors += [
                Anchor("", gold, source, "") for source, gold in homes.items() if source != gold
            ]

    def _homes(self, found: Checked) -> dict[str, str]:
        """Return the documents that the question's gold ids name now, each with the dataset's gold id."""
        return {
            source: gold
            for gold, now in found.gold_ids.items()
            for source in (
                self._sources_of.get(gold, ()) if now == gold and gold in self._sources_of else [now]
            )
            if source in self._hashes
        }

    def _reference(
        self, question: Question, homes: Mapping[str, str], anchors: Mapping[str, Anchor]
    ) -> list[str]:
        """Return the one reference to go by, if any stands in a gold document, or did, or could be told."""
        quotes = {as_quote(text): text for text in question.references if as_quote(text)}
        standing = (quote for quote in quotes if any(self._corpus.holds(source, quote) for source in homes))
        telling = (quote for quote in quotes if not homes and length(quote) >= TELLING_REFERENCE)
        chosen = (
            next(standing, None) or next((q for q in quotes if q in anchors), None) or next(telling, None)
        )
        return [quotes[chosen]] if chosen else []

    def _renamed(self, gold: str, anchors: Sequence[Anchor]) -> str | None:
        """Return the document that a missing gold document has become, if that is sure."""
        for anchor in anchors:
            if anchor.gold_id == gold and anchor.source != gold and anchor.source in self._hashes:
                return anchor.source
        names = [gold, *(anchor.source for anchor in anchors if anchor.gold_id == gold)]
        copies = (
            source for name in names for source in self._by_hash.get(self._memory.former.get(name, ""), ())
        )
        return min(copies, key=self._memory.hashes.__contains__, default=None)

    def _anchor(self, quote: str, gold: str | None, source: str) -> Anchor:
        return Anchor(quote, gold, source, self._corpus.passage(source, quote), self._corpus.opening(source))

    def _follow(self, lost: Lost, found: Checked, holders: Mapping[str, Sequence[str]]) -> None:
        """Find what has become of the words. An edit in their own document counts before any copy."""
        homes = self._homes(found)
        copy = self._best_copy(lost, self._copies(lost, holders))
        is_fresh = bool(copy and self._is_fresh(copy, lost))
        is_in_place = lost.anchor and lost.anchor.source == copy
        edit = None if is_in_place else self._edit(lost, homes, {} if is_fresh else holders)
        if edit and is_fresh and not lost.is_like(edit.new or ""):
            # Other words have filled the place of those that moved.
            edit = None
        if edit and edit.source:
            found.states.add("changed")
            found.edits.append(edit)
            gold = homes.get(edit.source) or self._move(lost, found, edit.source)
            passage = lost.anchor.passage if lost.anchor else lost.old.text
            opening = self._corpus.opening(edit.source)
            found.anchors.append(Anchor(lost.quote, gold, edit.source, passage, opening))
        elif copy:
            # Without gold ids, the words are in their place in any document.
            gold = self._move(lost, found, copy) if lost.question.gold_ids else None
            found.states.add("moved" if lost.question.gold_ids else "intact")
            found.anchors.append(self._anchor(lost.quote, gold, copy))
        elif lost.anchor or lost.question.evidence:
            found.states.add("gone")
            source_then = lost.anchor.source if lost.anchor else next(iter(lost.question.gold_ids), None)
            found.edits.append(Edit(source_then, lost.old.text, None))
            found.anchors += filter(None, [lost.anchor])

    def _copies(self, lost: Lost, holders: Mapping[str, Sequence[str]]) -> Sequence[str]:
        """Return the documents that surely hold the words."""
        if lost.is_telling:
            return holders.get(lost.quote, ())
        if not lost.anchor:
            return holders.get(lost.quote, ()) if not lost.question.gold_ids else ()
        sentence, whole = as_quote(lost.old.text), normal(lost.anchor.passage)
        return [
            source
            for source in holders.get(sentence, ())
            if whole in self._corpus.normal(source)
            or (length(sentence) >= TELLING_EVIDENCE and self._is_fresh(source, lost))
        ]

    def _best_copy(self, lost: Lost, copies: Sequence[str]) -> str | None:
        """Return the copy that is most about what the question asks, of the fresh ones if there are any."""
        if lost.anchor and lost.anchor.source in copies:
            return lost.anchor.source
        return max(
            (source for source in copies if not self._is_about_another(source, lost)),
            key=lambda source: (self._is_fresh(source, lost), len(lost.asked & self._corpus.terms(source))),
            default=None,
        )

    def _is_about_another(self, source: str, lost: Lost) -> bool:
        """Return whether the document has the words for its own sake, as another product's page does."""
        return not lost.subject <= self._corpus.terms(source) and (
            not self._is_fresh(source, lost) or lost.opened_like(self._corpus.opening(source))
        )

    def _is_fresh(self, source: str, lost: Lost) -> bool:
        """Return whether the document may have gained the words since the last run, or had them then."""
        is_same = self._memory.hashes.get(source) == self._hashes[source]
        return not is_same or bool(lost.anchor and lost.anchor.source == source)

    def _edit(
        self, lost: Lost, homes: Mapping[str, str], holders: Mapping[str, Sequence[str]]
    ) -> Edit | None:
        if not (lost.anchor or lost.question.evidence):
            return None
        places = [
            *homes,
            *([lost.anchor.source] if lost.anchor and lost.anchor.source in self._hashes else []),
        ]
        if len(set(homes.values())) < len(lost.question.gold_ids):
            places += self._maybe_renamed(lost, holders)
        for source in dict.fromkeys(places):
            if new := new_words(lost.old, self._corpus, source, lost.asked, self._known_words(source)):
                return Edit(source, lost.old.text, new)
        return None

    def _maybe_renamed(self, lost: Lost, holders: Mapping[str, Sequence[str]]) -> list[str]:
        """Return the one document that may be a missing one, renamed and edited, if it stands out."""
        shared: dict[str, int] = defaultdict(int)
        for source in (source for piece in lost.pieces() for source in holders.get(piece, ())):
            if source not in self._memory.hashes and source not in self._gold_sources:
                shared[source] += 1
        own = {source: count for source, count in shared.items() if not self._is_about_another(source, lost)}
        most = max(own.values(), default=0)
        best = [source for source, count in own.items() if count == most]
        return best if len(best) == 1 else []

    def _move(self, lost: Lost, found: Checked, source: str) -> str | None:
        """Put the source in the place of the gold id that lost the words, and return that gold id."""
        if not lost.question.gold_ids:
            return None
        homes = self._homes(found)
        needed = {anchor.gold_id for anchor in found.anchors}
        vacant = [gold for gold in lost.question.gold_ids if gold not in needed]
        was = lost.anchor and lost.anchor.gold_id
        gold = min(vacant, key=lambda gold: (gold != was, gold in homes.values()), default=None)
        if gold:
            found.gold_ids[gold] = source
        elif source not in (*found.further, *found.gold_ids.values()):
            found.further.append(source)
        return gold

    def _known_words(self, source: str) -> list[str]:
        """Return the words behind other questions that stand in the document as they did."""
        if source not in self._known:
            olds = (OldWords.within(one.passage, one.quote) for one in self._anchors_in.get(source, ()))
            quotes = [*self._evidence_in.get(source, ()), *(as_quote(old.text) for old in olds if old)]
            self._known[source] = [quote for quote in quotes if self._corpus.holds(source, quote)]
        return self._known[source]

    @cached_property
    def _evidence_in(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = defaultdict(list)
        for question in self._questions:
            for source in (source for gold in question.gold_ids for source in self._sources_of.get(gold, ())):
                found[source] += map(as_quote, question.evidence)
        return found

    @cached_property
    def _anchors_in(self) -> dict[str, list[Anchor]]:
        found = defaultdict(list)
        for anchor in (anchor for own in self._memory.anchors.values() for anchor in own if anchor.quote):
            found[anchor.source].append(anchor)
        return found

    @cached_property
    def _gold_sources(self) -> set[str]:
        return {source for own in self._sources_of.values() for source in own}

    @cached_property
    def _by_hash(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for source, own in self._hashes.items():
            found[own].append(source)
        return found
