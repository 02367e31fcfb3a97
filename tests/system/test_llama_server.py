"""Opt in by setting RAGTIDE_TEST_BASE_URL to a running llama-server, such as http://127.0.0.1:8080/v1."""

import os

import pytest

URL = os.environ.get("RAGTIDE_TEST_BASE_URL")
JUDGED = ["context_relevance", "context_coverage", "correctness", "completeness", "faithfulness"]


@pytest.mark.skipif(not URL, reason="set RAGTIDE_TEST_BASE_URL to a running llama-server")
def test_a_real_server_generates_and_gives_verdicts_that_fit_the_schema(project):
    passages = ["The shop opens at nine.", "Returns take thirty days."]
    rows = [
        {"question": "When does the shop open?", "reference": "At nine.", "contexts": passages},
        {"question": "How long do returns take?", "reference": "Thirty days.", "contexts": passages},
    ]
    model = {"model": "openai/any", "base_url": URL, "max_concurrency": 2, "timeout": 300, "temperature": 0}
    # Without the penalty, a tiny model repeats its reason until the token limit.
    judge = model | {"max_tokens": 256, "extra_body": {"repeat_penalty": 1.3}}
    summary = project.write(rows, JUDGED, generator=model | {"max_tokens": 40}, judge=judge).run()
    assert summary["failures"] == []
    assert all(row["scored"] + row["not_applicable"] == 2 for row in summary["metrics"].values())
    assert summary["stages"]["generate"]["output_tokens"] > 0 < summary["stages"]["judge"]["input_tokens"]
    assert project.run()["calls"]["reused"] >= 4
