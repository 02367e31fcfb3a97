"""Whether a passage bears on a question."""

from ragtide.providers.local.finding import Finding
from ragtide.providers.local.meaning import closeness


def relevance(question: str, passage: str) -> Finding:
    return Finding(8 * (float(closeness(question, [passage])[0]) - 0.45), passage)
