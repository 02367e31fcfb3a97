"""Stored runs depend on these literals.

A changed signature makes users' baselines incomparable, and a changed key makes them pay for every verdict
again. Change one only where scores are meant to change, and say so in the release's notes.
"""

from types import SimpleNamespace

from support.samples import answered

from ragtide.metrics.judged import chat
from ragtide.metrics.registry import MetricContext, find_metric
from ragtide.models.registry import chat_key
from ragtide.suite.settings import EmbedderSettings, JudgeSettings

DIMENSIONS = {
    "tone": {
        "type": "llm_label",
        "prompt": "Is ${output} polite?",
        "pass_labels": ["Polite"],
        "fail_labels": ["Rude"],
    },
    "mark": {"type": "llm_score", "prompt": "Mark ${output}."},
    "level": {"type": "llm_scale", "prompt": "Rate ${output}.", "scale": {"Poor": 0, "Good": 1}},
    "has": {"type": "string_match", "operator": "contains"},
    "near": {"type": "similarity", "algorithm": "cosine"},
    "seen": {"type": "human_label", "pass_labels": ["Good"], "fail_labels": ["Bad"]},
    "short": {"type": "python", "function": "pinned:short"},
    "csat": {"type": "column", "column": "csat", "range": [1, 5]},
}
SIGNATURES = [
    "exact_match|tok:words|rev:1",
    "rouge_l|f1|tok:rouge+cjk|stem:no|rev:1",
    "bleu|sentence|tok:13a+zh|smooth:exp|sacrebleu:2|rev:1",
    "recall@5|rev:1",
    "correctness|rubric:1e4d03|judge:openai/stand-in|temp:0|rev:1",
    "faithfulness|rubric:e56dab|judge:openai/stand-in|temp:0|rev:1",
    "tone|llm_label:03cbe5|judge:openai/stand-in|temp:0|rev:1",
    "mark|llm_score:c5c036|judge:openai/stand-in|temp:0|rev:1",
    "level|llm_scale:0b37b0|judge:openai/stand-in|temp:0|rev:1",
    "has|string_match:2f1bf9|rev:1",
    "near|similarity:d59089|cosine|embedder:openai/stand-in|rev:1",
    "seen|human_label:b078d3|rev:1",
    "short|python:11250e74|pass:>=0.5|rev:1",
    "csat|column:f96c13|rev:1",
]


def test_each_kind_of_metric_keeps_its_signature(project, server):
    project.file("pinned.py", "def short(answer):\n    return len(answer) < 80\n")
    rows = answered(1, gold_ids=["a"], contexts=[{"text": "Passage 0.", "source": "a"}], csat=4)
    names = [signature.split("|")[0] for signature in SIGNATURES]
    project.write(rows, names, dimensions=DIMENSIONS, judge=server.section(), embedder=server.section())
    found = project.run()["metrics"]
    assert [found[name]["signature"] for name in names] == SIGNATURES


def test_the_local_judge_keeps_its_signature():
    found = find_metric("faithfulness", MetricContext(JudgeSettings(model="local"), EmbedderSettings(), {}))
    assert str(found.signature) == "faithfulness|rubric:e56dab|judge:local-f6224d9d|rev:1"


def test_a_judges_call_keeps_its_key(project, server, monkeypatch):
    def key_without_the_port(model, *rest):
        url = str(model.server.url).replace(f":{server.port}/", ":PORT/")
        return chat_key(SimpleNamespace(server=SimpleNamespace(url=url)), *rest)

    # The key covers the server's address, and the stand-in's port differs each time.
    monkeypatch.setattr(chat, "chat_key", key_without_the_port)
    project.write(answered(1), ["correctness"], judge=server.section()).run()
    (call,) = project.sql("select key from calls")
    assert call["key"] == "dbd24b899d2d35016521a72b73a2658bd08dad3f0424ee04814e3b97ed58ac58"
