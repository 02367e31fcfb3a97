"""Logs as datasets."""

import gzip
import json
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from support.reading import rows_of

from ragtide.datasets.times import readings
from ragtide.errors import BadInput

NESTED = {"question": "input.question", "answer": "output.text", "latency": "took.total_ms"}


def entry(question, hours_ago, **more):
    time = (datetime.now(UTC) - timedelta(hours=hours_ago)).isoformat()
    return {
        "timestamp": time,
        "input": {"question": question},
        "output": {"text": "A"},
        "reference": "A",
        **more,
    }


def packed(rows):
    return gzip.compress("".join(json.dumps(row) + "\n" for row in rows).encode())


@pytest.mark.parametrize("dataset", ["logs", "logs/*.jsonl.gz"])
def test_recent_rows_of_many_files_are_read_in_order_without_the_dropped_columns(project, dataset):
    private = {"email": "ann@private", "user": {"phone": "555-private", "plan": "pro"}}
    more = private | {"took": {"total_ms": 1500}, "prompt_tokens": 12, "session_id": "s"}
    project.file("logs/a.jsonl.gz", packed([entry("Third", 1, id=1, **more), entry("Stale", 90, id=2)]))
    project.file(
        "logs/b.jsonl.gz", packed([entry("Second", 2, id=1, **more), entry("First", 30, id=3, **more)])
    )
    project.file("logs/README.md", "These are logs.")
    read = {"since": "1d", "drop": ["email", "user.phone"]}
    project.write([], ["exact_match"], read=read, columns=NESTED, gate={"max": {"latency_p95": 1}})
    summary = project.run({"dataset": dataset})
    items = project.sql("from items order by turn")
    assert [(item["item_id"], item["question"]) for item in items] == [
        ("b.jsonl.gz:1", "Second"),
        ("1", "Third"),
    ]
    assert [message["content"] for message in json.loads(dict(items[0]["tags"])["history"])] == ["First", "A"]
    assert project.sql("select distinct latency, input_tokens from answers") == [
        {"latency": 1.5, "input_tokens": 12}
    ]
    assert not {"input", "output"} & dict(items[0]["tags"]).keys()
    assert summary["verdict"] == "fail"
    assert project.holding('"plan": "pro"')
    assert not project.holding("private")


def test_a_window_needs_times_and_some_rows(project):
    row = {"question": "Q", "reference": "A", "answer": "A"}
    for rows, message in [
        ([row | {"seen": "2020-01-05"}], r'\[columns\]\ntime = "seen"'),
        ([row | {"time": "2020-01-05"}], "the last is from 2020-01-05"),
        ([row | {"time": "soon"}], 'line 1: "time" is missing or is no date'),
        ([row | {"time": "2999-01-05"}], 'line 1: "time" reads as 2999-01-05, which is in the future'),
        ([row | {"time": "01/06/2021"}], "the day or the month could come first"),
    ]:
        with pytest.raises(BadInput, match=message):
            project.write(rows, ["exact_match"], read={"since": "2021-03-01"}).run()


@pytest.mark.parametrize(
    "text",
    [
        *("2025-03-14T09:30:00Z", "2025-03-14 17:30:00+08:00", "2025-03-14 09:30", "2025-03-14 09:30:00,000"),
        *("1741944600", "1741944600.0", "1741944600000", "1741944600000000000", "20250314093000"),
        *("3/14/2025 9:30 AM", "14.03.2025 09:30", "2025/3/14 上午 09:30:00", "2025年3月14日 9時30分"),
        *(
            "Fri, 14 Mar 2025 09:30:00 GMT",
            "14/Mar/2025:17:30:00 +0800",
            "Mar 14 2025 17:30:00 GMT+0800 (CST)",
        ),
    ],
)
def test_usual_spellings_of_a_moment_are_read(text):
    (moments,) = readings(pl.Series([text, "9:30", None]))
    assert moments.to_list() == [datetime(2025, 3, 14, 9, 30, tzinfo=UTC), None, None]


@pytest.mark.parametrize(
    "more",
    [
        {"meta": {"user.email": "private"}},
        {"meta.user": {"email": "private"}},
        {"meta.user.email.work": "private"},
        {"meta": '{"user": {"email": "private", "pl'},
        {"meta": [{"user": "{'email': 'private', 'seen': datetime(2020, 1, 1)}"}]},
    ],
)
def test_a_nested_field_is_dropped_however_it_was_written(project, more):
    usual = {"question": "A", "meta": {"user": {"email": "private", "plan": "pro"}}}
    path = project.file("log.jsonl", [usual, {"question": "B", **more}])
    rows = rows_of(path, read={"drop": ["meta.user.email"]})
    assert "pro" in rows[0].tags["meta"] and "private" not in str(rows)
    with pytest.raises(BadInput, match=r'as in "user.email".$'):
        rows_of(path, read={"drop": ["address"]})


def test_only_the_column_that_a_path_reads_is_no_tag(project):
    row = {"said": [{"role": "user", "text": "Why?"}], "role": "admin", "user": "ann"}
    (read,) = rows_of(project.file("log.jsonl", [row]), {"question": "said[?role=='user'].text | [0]"})
    assert (read.question, read.tags) == ("Why?", {"role": "admin", "user": "ann"})


@pytest.mark.parametrize(
    ("turns", "expected"),
    [("b1:9 b2:9 a1:5 a2:5", "b1 b2 a1 a2"), ("a3:6 a2:5 a1:5 b2:9 b1:9", "a1 a2 a3 b1 b2")],
)
def test_turns_that_share_a_time_are_reversed_only_if_other_turns_are(project, turns, expected):
    lines = "".join(f"{turn[0]},2025-03-0{turn[-1]},{turn[:2]}\n" for turn in turns.split())
    rows = rows_of(project.file("log.csv", "conversation_id,date,question\n" + lines))
    assert [row.question for row in rows] == expected.split()


def test_a_day_on_which_every_answer_was_empty_is_scored(project):
    project.file("logs/1.csv", "id,question,reference,answer\n1,Who?,Ann,Ann\n")
    project.file("logs/2.csv", "id,question,reference,answer\n2,Where?,Rome,\n")
    project.write([], ["exact_match"]).run({"dataset": "logs"})
    assert project.scores("exact_match") == {"1": 1, "2": 0}


def test_a_folders_backups_are_not_read_and_its_rotated_files_are(project):
    read = ["_a.jsonl", "b.jsonl.2.gz", "c.log-20250301", "d"]
    for name in [*read, "b.jsonl.bak", "b.jsonl.bz2", "_SUCCESS"]:
        project.file(f"logs/{name}", [{"question": name}])
    assert [row.question for row in rows_of(project.folder / "logs")] == read
