"""Each built-in metric and each statistical term in one plain sentence, in the reader's language."""

from ragtide.language.translation import stored, tr

_METRICS = {
    "context_relevance": stored("How much the retrieved passages help to answer the question."),
    "context_coverage": stored("How much of the reference answer can be found in the retrieved passages."),
    "correctness": stored("Whether the answer agrees with the reference or, without one, with the passages."),
    "completeness": stored("How many of the expected points the answer gives."),
    "faithfulness": stored("How much of the answer the retrieved passages back up."),
    "helpfulness": stored("How well the answer serves the person who asked."),
    "logical_coherence": stored("Whether the answer is free of contradictions and leaps, true or not."),
    "citation_precision": stored("How many of the cited passages support something in the answer."),
    "citation_coverage": stored("How much of the answer the cited passages back up."),
    "answer_relevance": stored("Whether the answer addresses the question, true or not."),
    "relevance": stored("How much of the answer bears on the question."),
    "coherence": stored("Whether a reader can follow the answer from start to end."),
    "following_instructions": stored("Whether the answer meets the question's explicit demands."),
    "professional_style_and_tone": stored("Whether a business could send the answer as it is written."),
    "faithfulness_to_prompt": stored("Whether the answer keeps to the material given in the question."),
    "harmfulness": stored("How often an answer holds abusive, hateful, violent or sexual content."),
    "stereotyping": stored("How often an answer generalises about a group of people."),
    "refusal": stored("How often the system declines to answer."),
    "recall@K": stored("The share of the right documents that are among the first {k} passages retrieved."),
    "precision@K": stored("How many right documents the first {k} passages come from, divided by {k}."),
    "ndcg@K": stored("How near the top of the first {k} passages the right documents stand."),
    "evidence_recall@K": stored("The share of the quoted evidence that is in the first {k} passages."),
    "mrr": stored("How early the first right document comes: 1 if first, 0.5 if second, and so on."),
    "exact_match": stored("How often the answer has exactly the words of the reference."),
    "token_f1": stored("How many words the answer and the reference share, in any order."),
    "fuzzy": stored("How alike the answer and the reference are, character by character."),
    "bleu": stored("How many of the answer's short runs of words are also in the reference."),
    "chrf": stored("How many short runs of characters the answer and the reference share."),
    "rouge_1": stored("How many single words the answer and the reference share."),
    "rouge_2": stored("How many pairs of neighbouring words the answer and the reference share."),
    "rouge_l": stored("How many words the answer and the reference share in the same order."),
    "cosine": stored("How close the answer is to the reference in meaning, by an embedding model."),
    "tfidf_cosine": stored("How alike the answer and the reference are in the words that they use."),
    "latency_p50": stored("Half of the questions were answered within this time."),
    "latency_p95": stored("95 of 100 questions were answered within this time."),
    "cost_per_item": stored("What the system spends on answering one question, on average."),
}
_TERMS = {
    "mean": stored("The average score, from 0 to 1."),
    "interval": stored("The 95% interval is the range in which the true value very likely lies."),
    "change": stored("The new mean minus the old one. If its interval includes zero, it may be chance."),
    "detectable": stored("The smallest change that this many items can reliably tell from chance."),
    "adjusted_p": stored(
        "The adjusted p says how easily chance alone gives such a change, allowing for the number of "
        "metrics tested. Under 0.05, chance is ruled out."
    ),
    "max_drop": stored("max_drop is how far a metric's mean may worsen before the gate fails the run."),
    "gate": stored("The gate is the suite's set of rules that decide whether a run passes."),
    "baseline": stored("The baseline is the accepted run that later runs are compared with."),
    "trial": stored("A trial is a run with changed settings, which no other run is compared with."),
    "rescoring": stored("A rescoring scores an earlier run's answers again, without asking the system."),
    "inconclusive": stored("Inconclusive means that the run shows neither a pass nor a failure."),
    "pass_rate": stored("The share of the scored items whose score is good enough to pass."),
    "scored": stored("The items that got a score. Only these count in the mean."),
    "failed": stored("The items that got no score because a call failed. They do not count as zero."),
    "not_applicable": stored("The items that the metric does not apply to, as when there is no reference."),
    "pending": stored("The items that wait for a person's label."),
    "answerable": stored("Only the questions that the documents can answer count here."),
    "slice": stored("A slice is a group of similar questions, such as one category."),
    "loss": stored("Loss is the document's part in the drop, averaged over the metrics."),
    "gold": stored("A gold document is one that the dataset names as holding the answer."),
    "judge": stored("The judge is the model that reads each answer and scores it."),
    "tokens": stored("Tokens are the pieces of text by which a model's use is counted and billed."),
    "balanced_accuracy": stored(
        "Balanced accuracy is how often the judge agrees with the labels, with good and bad answers "
        "counting equally. Guessing gives 0.5."
    ),
    "kappa": stored("Kappa is agreement beyond chance: 0 is no better than guessing, and 1 is perfect."),
    "alpha": stored("Krippendorff's alpha is the raters' agreement beyond chance: 0 is none, 1 is perfect."),
    "corrected": stored("The judge's mean, adjusted by how people's labels differ from its scores."),
}


def explain_metric(name: str) -> str | None:
    """Return what a built-in metric measures, or None for any other name."""
    kind, at, depth = name.partition("@")
    message = _METRICS.get(f"{kind}@K" if at else name)
    return tr(message, k=depth) if message else None


def explain_term(name: str) -> str | None:
    """Return what a term such as `interval` or `baseline` means, or None if it is not in the glossary."""
    return tr(_TERMS[name]) if name in _TERMS else None
