import os
import re

import duckdb
import pytest
from support.paths import DOCS
from support.samples import answered
from support.stand_in import error

import ragtide
from ragtide.errors import Stopped

QUERIES = re.findall(r"```sql\n(.*?)```", (DOCS / "queries.md").read_text("utf-8"), re.DOTALL)


@pytest.fixture
def history(project, server):
    """Three runs: the second after a sync, and the third with another dataset and judge."""
    rows = [row | {"category": "ab"[i % 2], "gold_ids": ["a.md"]} for i, row in enumerate(answered(12))]
    project.file("docs/b.md", "Question.")
    for text, count, model in (
        ("Question. Question.", 12, "one"),
        ("Other.", 12, "one"),
        ("Other.", 10, "two"),
    ):
        project.file("docs/a.md", text)
        judge = server.section(model=f"openai/{model}")
        project.write(
            rows[:count], ["mrr", "faithfulness"], retriever={"path": "docs"}, judge=judge, name="support"
        )
        project.cli("run", "ragtide.toml", "--direct", "--note", f"Judge {model}.")
        server.script = lambda request: request.verdict("unsupported")
    return project


def test_trend_marks_syncs_and_changes(history):
    points = history.cli("trend", "faithfulness", "--json")
    assert [point["marks"] for point in points] == [
        [],
        ["sync"],
        ["dataset changed", "judge or metric changed"],
    ]
    assert [point["scored"] for point in history.cli("trend", "mrr", "--slice", "a", "--json")] == [6, 6, 5]
    assert "sync; Judge one." in history.cli("trend")
    assert 'Did you mean "mrr"' in history.cli("trend", "mr", status=2)


def test_the_documented_queries_find_rows(history):
    *on_views, plain = QUERIES
    assert len(on_views) == 10
    assert [query for query in on_views if not history.sql(query)] == []
    assert len(duckdb.connect().sql(plain).fetchall()) == 6


def test_compact_changes_no_result_and_removes_only_what_is_abandoned(history, server):
    def everything():
        return [
            history.sql(f"from {view} order by all") for view in ("runs", "trends", "comparisons", "scores")
        ]

    server.script = lambda _: error(401) if len(server.requests) % 5 == 0 else None
    server.requests.clear()
    with pytest.raises(Stopped):
        history.run({"judge.max_concurrency": 1}, fresh=True)
    before, reader = everything(), ragtide.open_history()
    for path in history.store.glob("v1/*/*"):
        os.utime(path, (0, 0))
    os.utime(history.file(".ragtide/v1/scores/00000000000a.0000000a.parquet", b""), (0, 0))
    history.file(".ragtide/v1/scores/00000000000b.0000000b.parquet", b"")
    assert history.cli("compact", "--json") == {"runs_packed": 3, "attempts_removed": 0, "files_removed": 1}
    assert history.cli("compact", "--days", "0", "--json")["attempts_removed"] == 1
    assert everything() == before
    assert len(reader.sql("from trends").fetchall()) == 6
    server.script = lambda _: None
    history.run()
    assert len(history.sql("from trends")) == 8
