"""Why items are bad, and which documents account for a drop. No model is asked."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ragtide.language.declines import plainly_declines
from ragtide.language.words import fold
from ragtide.metrics.base import ComputedMetric, Metric
from ragtide.metrics.evidence import evidence_recall
from ragtide.metrics.text import words
from ragtide.records import Context

CAUSES = ("retriever", "generator", "refusal", "unknown")
"""A bad item has one of these causes. Other items are diagnosed as `ok` or `right_without_evidence`."""
STALE = "stale_reference"
"""This is the cause of every item whose reference the documents no longer bear out."""
_NAMED = 200
_DECISIVE = ("correctness", "completeness", "faithfulness")

Item = Mapping[str, Any]
"""An item has `contexts`, `answer`, `scores` and `holds_reference`. In a run digest it has no texts."""


def diagnose(item: Item, of_answer: Sequence[Metric], before: Item | None = None) -> str | None:
    """Return the item's diagnosis, or None if nothing about the item is known.

    `of_answer` holds the metrics that read the answer. `before` is the item in an earlier run's digest.
    """
    if item["state"] == "changed":
        return STALE
    scores, answer, found = item["scores"], item["answer"], evidence_found(item, before)
    if item["retrieval_error"] is not None:
        return None
    if not of_answer or answer is None:
        return None if found is None or not item["answerable"] else "ok" if found else "retriever"
    if answer["status"] == "failed":
        return None
    labels = {score["label"] for score in scores.values()}
    declined = answer["status"] == "blocked" or "declined" in labels or plainly_declines(answer["text"])
    if not item["answerable"]:
        return "ok" if declined else "generator"
    good = not declined and _is_good(item, of_answer)
    if good is None:
        return "retriever" if found is False else None
    if good:
        return "right_without_evidence" if found is False else "ok"
    if found is False:
        return "retriever"
    if declined:
        return "refusal"
    # Without retrieval there is only the generator. An unfaithful answer is its fault, whatever was found.
    unfaithful = scores.get("faithfulness", {}).get("passed") is False
    return "generator" if found or unfaithful or not item["retrieved"] else "unknown"


def _is_good(item: Item, of_answer: Sequence[Metric]) -> bool | None:
    """Return whether the answer is good, or None where no metric can say."""
    # A computed metric that counts words is poor evidence beside a judge's score.
    metrics = [metric for metric in of_answer if metric.name in _DECISIVE] or of_answer
    said: list[bool | None] = []
    for metric in metrics:
        passed = item["scores"][metric.name]["passed"]
        if passed is False and isinstance(metric, ComputedMetric) and metric.overlap:
            # A low overlap does not make an answer wrong: it may say more, or use other words.
            holds = _holds(item["answer"]["text"], item["reference"])
            said.append(True if holds else False if metric.overlap == "exact" else None)
        elif passed is not None:
            said.append(passed)
    return False if False in said else True if said and all(said) else None


def _holds(answer: str, references: Sequence[str]) -> bool:
    """Return whether the answer contains a reference as whole words, so that "15" does not contain "5"."""
    text = f" {' '.join(words(answer))} "
    return any(f" {' '.join(words(reference))} " in text for reference in references)


def evidence_found(item: Item, before: Item | None) -> bool | None:
    """Return whether retrieval found the evidence, by the run's best signal. Return None if unknown."""
    if not item["retrieved"]:
        return None
    passed = {name: score["passed"] for name, score in item["scores"].items()}
    sources = set(item["sources"])
    if passed.get("context_coverage") is not None:
        return bool(passed["context_coverage"])
    contexts = [Context(context["text"], context["source"]) for context in item["contexts"]]
    has_texts = not contexts or any(context.text for context in contexts)
    if item["evidence"] and has_texts and item["state"] in ("intact", "moved", "gone"):
        return evidence_recall(item["evidence"], contexts) == 1
    if before and before["retrieved"]:
        if before["holds_reference"] and not item["holds_reference"]:
            return False
        # The same passages were enough for a good answer then.
        if before["answered"] and before["cause"] == "ok" and set(before["hashes"]) <= _hashes(item):
            return True
    if item["gold_ids"] and sources != {None}:
        gold = set(item["gold_ids"])
        return gold <= sources or (bool(gold & sources) and item["holds_reference"])
    if passed.get("context_relevance") is not None:
        return bool(passed["context_relevance"])
    return bool(item["contexts"]) and (item["holds_reference"] or None)


def _hashes(item: Item) -> set[str]:
    """Return the hashes of the item's passages, in the form that a run digest stores."""
    texts = (context["text"].encode() for context in item["contexts"])
    return {hashlib.md5(text, usedforsecurity=False).hexdigest()[:12] for text in texts}


def holds_reference(item: Item) -> bool:
    if not item["reference"]:
        return False
    text = " ".join(context["text"] for context in item["contexts"])
    if any(reference in text for reference in item["reference"]):
        return True
    text = fold(text)
    return any(fold(reference).strip(" .。") in text for reference in item["reference"])


def shares(items: Iterable[tuple[str | None, float]]) -> dict[str, float]:
    """Return each cause's share of the diagnosed items, given each item's cause and weight."""
    weights: dict[str, float] = defaultdict(float)
    for cause, weight in items:
        if cause:
            weights[cause] += weight
    causes = [*CAUSES, STALE] if STALE in weights else CAUSES
    return {cause: weights[cause] / (sum(weights.values()) or 1) for cause in causes}


def blame(
    worse: Iterable[tuple[Item, Item, float]], before: Mapping[str, str], after: Mapping[str, str]
) -> list[dict[str, Any]]:
    """Return the documents behind the items that got worse, largest loss first.

    `worse` holds an item's old and new digest rows and its loss. `before` and `after` give document hashes,
    and are empty for a retriever whose documents cannot be listed.
    """
    found: dict[tuple[str, str], list[tuple[float, set[str], str]]] = defaultdict(list)
    for old, new, loss in worse:
        was, now = _ranks(old), _ranks(new)
        spelling = dict(zip(old["sources"], old["spellings"], strict=True))
        relied_on = (
            [source for source in was if spelling.get(source, source) in old["gold_ids"]]
            or [s for s in was if s in old["cited"]]
            or list(was)[:1]
        )
        changes = {source: _change(source, old, new, before, after) for source in relied_on}
        blamed = {source: change for source, change in changes.items() if change}
        for source, change in blamed.items():
            ahead = {
                other
                for other, rank in now.items()
                if rank < now.get(source, len(now) + 1) and other not in was
            }
            added = {other for other in ahead if other not in before} if change == "pushed_out" else set()
            found[source, change].append((loss / len(blamed), added, new["item_id"]))
    rows = [
        {"source": source, "change": change, "items": len(hits), "loss": sum(hit[0] for hit in hits)}
        | {"item_ids": [hit[2] for hit in sorted(hits, key=lambda hit: -hit[0])[:_NAMED]]}
        | {
            "by": [
                name
                for name, _ in Counter(sorted(name for _, added, _ in hits for name in added)).most_common(3)
            ]
        }
        for (source, change), hits in found.items()
    ]
    return sorted(rows, key=lambda row: (-row["loss"], row["source"]))


def _ranks(item: Item) -> dict[str, int]:
    sources = dict.fromkeys(filter(None, item["sources"]))
    return {source: rank for rank, source in enumerate(sources, start=1)}


def _change(
    source: str, old: Item, new: Item, before: Mapping[str, str], after: Mapping[str, str]
) -> str | None:
    was, now = _ranks(old), _ranks(new)
    # A remote system may spell its sources in another way than the copy of its documents does.
    if source in before and after:
        if source not in after:
            return "renamed" if before.get(source) in after.values() else "removed"
        if before.get(source) != after[source]:
            return "changed"
    elif source not in now:
        return "not_retrieved"
    else:
        texts = [
            {text for own, text in zip(item["sources"], item["hashes"], strict=True) if own == source}
            for item in (old, new)
        ]
        if texts[0] - texts[1]:
            return "changed"
    return "pushed_out" if now.get(source, len(was) + 1) > was[source] else None
