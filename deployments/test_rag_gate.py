"""A ragtide gate as a test. Copy it into your tests, and run pytest from the repository's root."""

import ragtide


def test_the_rag_system_is_no_worse():
    # A trial never becomes a run that others are compared with, so any branch may run this.
    summary = ragtide.evaluate("evals/ragtide.toml", trial=True)
    assert summary["verdict"] == "pass", "\n".join(summary["explanation"])
