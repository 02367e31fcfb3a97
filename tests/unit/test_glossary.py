from ragtide.metrics.registry import METRICS
from ragtide.report.glossary import explain_metric, explain_term


def test_every_built_in_metric_explains_itself():
    assert [name for name in METRICS.names() if not explain_metric(name.replace("@K", "@5"))] == []
    assert "first 7 passages" in explain_metric("recall@7")
    assert explain_metric("my_dimension") is None
    assert "95%" in explain_term("interval")
