"""Why items are bad, and which documents account for a drop. No model is asked."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ragtide.language.declines import plainly_declines
from ragtide.language.words import fold

CAUSES = ("retriever", "generator", "refusal", "unknown")
"""What a bad item is put down to. The others are `ok` and `right_without_evidence`."""
_DECISIVE = ("correctness", "completeness", "faithfulness")

Item = Mapping[str, Any]
"""An item with its `contexts`, `answer` and `scores`."""


def diagnose(item: Item, of_answer: Sequence[str], before: Item | None = None) -> str | None:
    """`of_answer` names the metrics that read the answer, and `before` is the item in the baseline.

    None where nothing about the item is known.
    """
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
    # A rule that counts words is a poor witness where a judge has spoken.
    names = [name for name in of_answer if name in _DECISIVE] or of_answer
    verdicts = [scores[name]["passed"] for name in names if scores[name]["passed"] is not None]
    if not declined and all(verdicts):
        return None if not verdicts else "right_without_evidence" if found is False else "ok"
    if found is False:
        return "retriever"
    if declined:
        return "refusal"
    # Without retrieval there is only the generator. An unfaithful answer is its fault, whatever was found.
    unfaithful = scores.get("faithfulness", {}).get("passed") is False
    return "generator" if found or unfaithful or not item["retrieved"] else "unknown"


def evidence_found(item: Item, before: Item | None) -> bool | None:
    """From the best witness that the run has."""
    if not item["retrieved"]:
        return None
    passed = {name: score["passed"] for name, score in item["scores"].items()}
    sources = {context["source"] for context in item["contexts"]}
    if passed.get("context_coverage") is not None:
        return bool(passed["context_coverage"])
    if before and before["retrieved"]:
        if _holds_reference(before) and not _holds_reference(item):
            return False
        # The same passages were enough for a good answer then.
        if before["answer"] and before["cause"] == "ok" and _texts(before) <= _texts(item):
            return True
    if item["gold_ids"] and sources != {None}:
        gold = set(item["gold_ids"])
        return gold <= sources or (bool(gold & sources) and _holds_reference(item))
    if passed.get("context_relevance") is not None:
        return bool(passed["context_relevance"])
    return bool(item["contexts"]) and (_holds_reference(item) or None)


def _texts(item: Item) -> set[str]:
    return {context["text"] for context in item["contexts"]}


def _holds_reference(item: Item) -> bool:
    text = fold(" ".join(context["text"] for context in item["contexts"]))
    return any(fold(reference).strip(" .。") in text for reference in item["reference"])


def shares(items: Sequence[Item]) -> dict[str, float]:
    """Each cause's weighted share of the items that have a diagnosis."""
    weights: Counter[str] = Counter()
    for item in items:
        weights[item["cause"]] += item["weight"] if item["cause"] else 0
    return {cause: weights[cause] / (weights.total() or 1) for cause in CAUSES}


def blame(
    worse: Sequence[tuple[Item, Item, float]], before: Mapping[str, str], after: Mapping[str, str]
) -> list[dict[str, Any]]:
    """The documents behind the items that got worse, most loss first.

    `worse` holds an item's old and new state and its loss. `before` and `after` give each document's hash,
    and are empty for a retriever whose documents cannot be listed.
    """
    found: dict[tuple[str, str], list[tuple[float, set[str]]]] = defaultdict(list)
    for old, new, loss in worse:
        was, now = _ranks(old), _ranks(new)
        cited = {citation["source"] for citation in (old["answer"] or {}).get("citations") or ()}
        relied_on = (
            [source for source in was if source in old["gold_ids"]]
            or [s for s in was if s in cited]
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
            found[source, change].append((loss / len(blamed), added))
    rows = [
        {"source": source, "change": change, "items": len(hits), "loss": sum(loss for loss, _ in hits)}
        | {
            "by": [
                name
                for name, _ in Counter(sorted(name for _, added in hits for name in added)).most_common(3)
            ]
        }
        for (source, change), hits in found.items()
    ]
    return sorted(rows, key=lambda row: (-row["loss"], row["source"]))


def _ranks(item: Item) -> dict[str, int]:
    sources = dict.fromkeys(context["source"] for context in item["contexts"] if context["source"])
    return {source: rank for rank, source in enumerate(sources, start=1)}


def _change(
    source: str, old: Item, new: Item, before: Mapping[str, str], after: Mapping[str, str]
) -> str | None:
    was, now = _ranks(old), _ranks(new)
    if before and after:
        if source not in after:
            return "removed"
        if before.get(source) != after[source]:
            return "changed"
    elif source not in now:
        return "not_retrieved"
    else:
        texts = [{c["text"] for c in item["contexts"] if c["source"] == source} for item in (old, new)]
        if texts[0] - texts[1]:
            return "changed"
    return "pushed_out" if now.get(source, len(was) + 1) > was[source] else None
