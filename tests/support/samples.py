"""Rows, dimensions and replies that many tests use."""

import zlib

TONE = {"tone": {"type": "human_label", "pass_labels": ["禮貌"], "fail_labels": ["Rude"]}}


def answered(count, **columns):
    """Rows that bring their own answers and contexts."""
    return [
        {"id": f"q{i}", "question": f"Question {i}?", "reference": f"Fact {i}.", "answer": f"Answer {i}."}
        | {"contexts": [f"Passage {i}."], **columns}
        for i in range(count)
    ]


def varied(request):
    """A verdict or an answer that depends on the request alone."""
    mark = zlib.crc32(request.text.encode())
    return request.verdict(mark % 3) if request.schema else f"Answer {mark}."
