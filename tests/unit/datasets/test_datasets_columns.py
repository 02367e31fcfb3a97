"""What columns are taken to mean, in other tools' layouts and in people's own."""

import json

import pytest
from support.reading import rows_of

from ragtide.datasets.headers import meaning
from ragtide.errors import BadInput


@pytest.fixture
def read(project):
    def rows(content, name="q.jsonl", **columns):
        return rows_of(project.file(name, content), columns)

    return rows


@pytest.mark.parametrize(
    ("field", "names"),
    [
        (
            "question",
            ["QUERY", "問題", "问题（必填）", "Question (問題)", "問題 Question", "Frage (question)"],
        ),
        (
            "reference",
            ["Ground Truth", "參考答案", "标准答案*", "Answer (expected)", "答案【參考】", "gt_answer"],
        ),
        ("answer", ["Response", "actualOutput", "模型回覆", "Answer (model)", "系統回答 (answer)"]),
        (None, ["label", "Score (reference)", "answer_relevancy", "context_recall", "序号", "source"]),
    ],
)
def test_usual_names_are_recognised(field, names):
    assert [meaning(name) for name in names] == [field] * len(names)


RESPONSES = {"modelResponses": [{"response": "A", "modelIdentifier": "m"}]}
FLAT = {"prompt": "Q", "referenceResponse": "R"}


@pytest.mark.parametrize(
    "record",
    [
        FLAT | RESPONSES,
        {"automatedEvaluationResult": {"scores": []}, "inputRecord": FLAT} | RESPONSES,
        {"automatedEvaluationResult": {"scores": []}, "inputRecord": FLAT | RESPONSES},
        {"Prompt": "Q", "Completion": "R", "Output": "A"},
        {"query": "Q", "referenceAnswer": "R", "答案": "A"},
        {"question": "Q", "ground_truths": ["R"], "answer": "A"},
        {"user_input": "Q", "reference": "R", "response": "A"},
        {"input": "Q", "expected_output": "R", "actual_output": "A"},
    ],
)
def test_other_tools_layouts_need_no_settings(read, record):
    (row,) = read([record])
    assert (row.question, row.references, row.answer, row.tags) == ("Q", ["R"], "A", {})


def test_deepevals_context_is_not_what_was_retrieved(read):
    (row,) = read("input,expected_output,retrieval_context,context\nQ,a|b,c|d,e|f\n", "q.csv")
    assert (row.references, [c.text for c in row.contexts]) == (["a|b"], ["c", "d"])
    assert json.loads(row.tags["reference_contexts"]) == ["e", "f"]
    assert read([{"input": "Q", "expected_output": "R", "context": ["e"]}])[0].contexts is None
    assert [c.text for c in read([{"question": "Q", "context": "e|f"}])[0].contexts] == ["e|f"]


def test_chatml_gives_one_item_with_its_history(read):
    said = [("system", "S"), ("user", "Q1"), ("assistant", "A1"), ("user", "Q2"), ("assistant", "A2")]
    messages = [{"role": role, "content": text} for role, text in said]
    cell = json.dumps(messages).replace('"', '""')
    for (row,) in (read([{"messages": messages}]), read(f'Messages\n"{cell}"\n', "q.csv")):
        assert (row.question, row.references, json.loads(row.tags["history"])) == ("Q2", ["A2"], messages[:3])
    assert read([{"messages": messages[:4]}])[0].references == []


def test_the_plain_name_wins_and_the_suite_wins_over_it(read):
    record = {"question": "Q", "query": "rewritten", "reference": "R", "answer": "A", "response": "B"}
    assert read([record])[0].tags == {"query": "rewritten", "response": "B"}
    (row,) = read([record], question="query", reference="answer")
    assert (row.question, row.references, row.answer) == ("rewritten", ["A"], "B")


def test_joined_files_may_name_a_field_in_two_ways(read):
    rows = read([{"question": "A", "answer": "a"}, {"query": "B", "ground_truth": "b", "response": "c"}])
    assert [(row.question, row.references, row.answer) for row in rows] == [("A", [], "a"), ("B", ["b"], "c")]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"query": "Q", "prompt": "P"}, r'(?s)\[columns\]\nquestion = "query".*question = "prompt"'),
        ({"question": "Q", "answer": "A", "response": "B"}, 'reference = "answer"\nanswer = "response"'),
        (FLAT | {"modelResponses": [{"response": "A"}, {"response": "B"}]}, "holds 2 responses"),
    ],
)
def test_two_candidates_stop_the_run(read, record, message):
    with pytest.raises(BadInput, match=message):
        read([record])


LONE = [{"問題": "Q", "答案": "A", "contexts": ["A"]}]


@pytest.mark.parametrize(
    ("metrics", "sections"),
    [(["exact_match"], {}), (["correctness"], {"generator": {"model": "extractive"}})],
)
def test_a_lone_answer_that_may_be_the_reference_stops_the_run(project, metrics, sections):
    with pytest.raises(BadInput) as error:
        project.write(LONE, metrics, judge={"model": "local"}, **sections).run()
    for text in ('[columns]\nreference = "答案"', '[columns]\nanswer = "答案"', "columns.reference=答案"):
        assert text in str(error.value)


def test_a_lone_answer_is_the_systems_where_nothing_else_works(project, server, capsys):
    judge = {"model": "openai/m", "base_url": server.url}
    summary = project.write(LONE, ["correctness"], judge=judge).run()
    said = 'Columns of questions.jsonl: "問題" as question, "答案" as answer, contexts.'
    assert said in capsys.readouterr().err
    assert said in summary["notices"]
    assert project.sql("select text from answers") == [{"text": "A"}]


def test_ids_do_not_depend_on_the_format_or_the_order(project):
    rows = [{"question": text, "reference": "a", "answer": "a"} for text in ("A ", "B")]
    assert not project.write(rows, ["exact_match"]).run()["notices"]
    before = project.scores("exact_match")
    project.file("q.csv", "question,reference,answer\nB,a,a\nA ,a,a\n")
    project.run({"dataset": "q.csv"})
    assert project.scores("exact_match") == before


def test_an_export_loads_again_unless_its_turns_were_shuffled(project):
    header = (
        "item_id,conversation_id,turn,question,reference,answer,contexts,gold_ids,category,answerable,mrr\n"
    )
    contexts = '"[{""text"": ""P"", ""source"": ""a,b""}]"'
    turns = [f'i{turn},c,{turn},Q,R,A,{contexts},"a,b",,TRUE,0.5\n' for turn in (1, 2)]
    project.write([], ["mrr"]).file("q.csv", header + "".join(turns))
    assert project.run({"dataset": "q.csv"})["population"] == 1
    assert project.scores("mrr") == {"i1": 1, "i2": 1}
    project.file("q.csv", header + "".join(reversed(turns)))
    with pytest.raises(BadInput, match="line 3: turn 1 comes after"):
        project.run({"dataset": "q.csv"})


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.parquet"])
def test_an_export_reads_like_the_rows_it_came_from(project, read, name):
    messages = [{"role": "system", "content": "S"}, {"role": "user", "content": "Q"}]
    given = {"messages": messages, "reference": "-5", "answer": "- a", "gold_ids": ["Doe, J.md"]}
    project.write([given | {"reference_contexts": ["e"]}], ["fuzzy"]).run()
    project.cli("export", "-o", name)
    (row,) = read((project.folder / name).read_bytes(), name)
    assert (row.references, row.answer, row.gold_ids) == (["-5"], "- a", ["Doe, J.md"])
    assert [json.loads(row.tags[tag]) for tag in ("history", "reference_contexts")] == [messages[:1], ["e"]]
