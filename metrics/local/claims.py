"""Step 1: what an answer claims, without its courtesies, caveats and attributions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import regex

from ragtide.language.words import length
from ragtide.metrics.local.fitted import Classifier, Numbers
from ragtide.metrics.local.statements import Statement, statements
from ragtide.metrics.local.wording import wording
from ragtide.metrics.local.yes_no import after_yes_or_no, yes_or_no

_PART = regex.compile(r"(?<=[,;:]\s|[，；：～~])|(?<=\s)(?=(?:but|and|so) )")
_POINTER = regex.compile(
    r"(?i) ?[(（](?:(?:see|from|in) )?(?:passage|source|document|段落|来源|來源)s? ?\d[^()（）]{0,30}[)）]"
)
_DROPPED, _SURE = 0.2, 0.9
"""A text is dropped below the first chance of being a claim, unless one of its parts is above the second."""
_CERTAIN = np.array([1.0, 0, 0, 0])
_TITLE = 6
"""A heading of up to this many words, with no digit, only names a topic."""


@dataclass(frozen=True, slots=True)
class Claim:
    statement: Statement
    chance: float = 1.0
    """This is the classifier's probability that it states anything."""


@dataclass(frozen=True)
class Reading:
    claims: list[Claim]
    titles: list[Claim]
    """These are the lead-ins and short headings, which mostly name a topic and no more."""
    kinds: list[Numbers]
    """These are the probabilities of `KINDS` for each sentence, in order."""
    opens_with_yes_or_no: bool


def read(text: str, classify: Classifier, known: str = "") -> Reading:
    """Read an answer or a reference. A sentence that the `known` wording holds is a claim."""
    found = statements(_POINTER.sub("", text))
    has_yes_or_no = bool(found) and yes_or_no(found[0].text) is not None
    if has_yes_or_no:
        rest = after_yes_or_no(found[0].text)
        found[:1] = [replace(found[0], text=rest)] if wording(rest).strip() else []
    claims, titles, kinds, leads = list[Claim](), list[Claim](), [], {"": ""}
    for one in dict.fromkeys(found):
        lead = leads.get(one.lead, "")
        if one.kind in ("row", "code") or one.literals or wording(one.text) in known:
            kept, own = one.text, _CERTAIN
        else:
            own = classify([one.text])[0]
            kept = _trimmed(one.text, float(own[0]), classify)
        kinds.append(own)
        if one.kind == "lead":
            leads[one.with_lead] = f"{lead} {kept}".strip()
        if kept:
            chance = float(own[0] if kept == one.text else classify([kept])[0, 0])
            is_short = one.kind == "lead" or (one.kind == "heading" and length(kept) <= _TITLE)
            is_title = is_short and not any(map(str.isdigit, kept))
            (titles if is_title else claims).append(
                Claim(replace(one, text=kept, lead=lead, heading=""), chance)
            )
    return Reading(claims, titles, kinds, has_yes_or_no)


def _trimmed(sentence: str, chance: float, classify: Classifier) -> str:
    """Return the sentence without the parts at either end that claim nothing. Nothing may be left."""
    parts = [part for part in _PART.split(sentence) if part]
    if len(parts) == 1:
        return sentence if chance >= _DROPPED else ""
    if chance < _DROPPED and classify([part.strip() for part in parts])[:, 0].max() < _SURE:
        return ""
    start = sum(1 for _ in _idle(parts, classify))
    end = len(parts) - sum(1 for _ in _idle(parts[start:][::-1], classify))
    if start == len(parts):
        return sentence if chance >= 0.5 else ""
    return "".join(parts[start:end]).strip().rstrip(",;，；～~" if end < len(parts) else "")


def _idle(parts: Sequence[str], classify: Classifier) -> Iterator[str]:
    for part in parts:
        if classify([part.strip()])[0, 0] >= _DROPPED / 2:
            return
        yield part
