"""Files that need `[read]` or `[columns]`, or that could be misread."""

import csv
import io
import json
import math
import re
import tomllib

import openpyxl
import polars as pl
import pytest
from support.reading import rows_of

from ragtide.datasets.dataset import Dataset
from ragtide.datasets.formats import excel
from ragtide.datasets.index import build_index
from ragtide.errors import BadInput
from ragtide.language import encoding
from ragtide.language.words import length
from ragtide.suite.reading import Read


def table(*rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def first_choice(path, **settings):
    with pytest.raises(BadInput) as error:
        rows_of(path, **settings)
    return tomllib.loads(str(error.value).partition("in the suite:\n")[2].split("\nor\n")[0])


ROW = {"question": "Why?", "reference": "R"}


@pytest.mark.parametrize(
    ("name", "content", "settings"),
    [
        ("q.jsonl", [{"query": {"content": "Why?"}, "ground_truth": {"content": "R"}}, {}], {}),
        ("q.jsonl", [{"in": {"問題": "Why?"}, "user": {"id": 1}, "gold": {"answer": "R"}}], {}),
        ("q.jsonl", [{"question": "Why?", "answers": {"text": ["R"], "answer_start": [3]}}], {}),
        ("q.jsonl", [{"question": "Why?", "answer": ["R"]}], {}),
        ("q.jsonl", [ROW | {"predictions": [{"text": "A"}]}], {}),
        ("q.jsonl", [ROW], {"columns": {"question": "qestion"}}),
        ("q.csv", "Notiz,Frage,reference\nA longer note,Why?,R\n", {}),
        ("q.csv", table(["request", "reference"], ['{"query": "Why?"}', "R"]), {}),
        ("q.json", json.dumps({"dev set": [ROW], "test": [ROW, ROW]}), {}),
        ("q.json", json.dumps({"dev": [ROW]}), {"read": {"rows": "data"}}),
        ("q.xlsx", workbook(FAQ=[list(ROW), list(ROW.values())]), {"read": {"sheet": "Other"}}),
        ("q.csv", "問題,參考答案\nWhy?,R\n".encode("utf-16-le"), {}),
        ("q.jsonl", [ROW | {"email": "a@b"}], {"read": {"drop": ["emial"]}}),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 9 else "",
)
def test_the_lines_that_a_refusal_shows_load_the_file(project, name, content, settings):
    path = project.file(name, content)
    (row,) = rows_of(path, **first_choice(path, **settings))
    assert (row.question, row.references) == ("Why?", ["R"])


def test_beirs_three_files_are_told_apart(project):
    corpus = project.file("corpus.jsonl", [{"_id": "a", "text": "Tea is served at four."}])
    qrels = project.file("qrels/test.tsv", "query-id\tcorpus-id\tscore\n01\ta\t2\n01\tb\t1\n01\tc\t0\n")
    queries = project.file("queries.jsonl", [{"_id": "01", "text": "When is tea?"}])
    assert first_choice(corpus) == {"retriever": {"kind": "folder", "path": str(corpus)}}
    assert first_choice(qrels) == {"read": {"qrels": str(qrels)}}
    trec = {"qrels": project.file("trec.txt", "01 0 a 2\n01 0 b 1\n")}
    for settings in (first_choice(queries), {"columns": {"question": "text"}, "read": trec}):
        (row,) = rows_of(queries, **settings)
        assert (row.gold_ids, row.gold_grades) == (["a", "b"], [2, 1])


def test_grades_are_ndcgs_gains(project):
    row = {
        "id": "q",
        "question": "Q",
        "retrieved_contexts": list("xyz"),
        "retrieved_context_ids": list("cba"),
    }
    project.write([row | {"gold_ids": {"a": 3, "b": 1, "c": 0}}], ["ndcg@3", "mrr"]).run()
    assert project.scores("ndcg@3")["q"] == pytest.approx((1 / math.log2(3) + 3 / 2) / (3 + 1 / math.log2(3)))
    assert project.scores("mrr") == {"q": 0.5}


def test_squad_and_topics_of_questions_need_no_setting(project):
    qas = [
        {"id": "1", "question": "When?", "answers": [{"text": "six"}, {"text": "six"}, {"text": "6"}]},
        {"id": "2", "question": "Who?", "answers": [], "is_impossible": True},
    ]
    squad = {"data": [{"title": "T", "paragraphs": [{"context": "At six.", "qas": qas}]}]}
    rows = rows_of(project.file("q.json", json.dumps(squad)))
    assert [(row.references, row.answerable) for row in rows] == [(["six", "6"], True), ([], False)]
    topics = project.file("t.json", json.dumps({"data": [{"items": [ROW]}, {"items": [ROW]}]}))
    assert len(rows_of(topics)) == len(rows_of(topics, read={"rows": "data[].items[]"})) == 2


def test_each_sheet_is_a_category_and_a_failed_formula_may_be_a_tag(project):
    sheets = {
        "Leave": [["id", "question", "check"], [1, "A?", "#N/A"]],
        "Pay": [["編號", "問題", "check"], [1, "B?", "=A1"]],
    }
    path = project.file("q.xlsx", workbook(**sheets))
    assert [(row.category, row.tags["sheet"]) for row in rows_of(path)] == [("Leave",) * 2, ("Pay",) * 2]
    assert [row.question for row in rows_of(path, read={"sheet": "Pay"})] == ["B?"]


def test_a_workbook_that_openpyxl_cannot_read_gives_its_bare_values(project, monkeypatch):
    path = project.file("q.xlsx", workbook(a=[list(ROW), ["A?", 0.123456789012], ["B?", "1.10"], ["C?", 7]]))
    monkeypatch.setattr(excel, "_formatted", lambda *_: {})
    assert [row.references for row in rows_of(path)] == [["0.123456789012"], ["1.10"], ["7"]]


@pytest.mark.parametrize(
    "history",
    [
        [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes"}],
        [{"type": "human", "content": "Hi"}, {"type": "ai", "content": "Yes"}],
        [["Hi", "Yes"]],
        [{"question": "Hi", "answer": "Yes"}],
        "[('Hi', 'Yes')]",
        "User: Hi\nAssistant: Yes",
    ],
)
def test_earlier_turns_in_a_column_are_the_history(project, history):
    (row,) = rows_of(project.file("q.jsonl", [ROW | {"chat_history": history}]))
    said = [(message["role"], message["content"]) for message in json.loads(row.tags["history"])]
    assert said == [("user", "Hi"), ("assistant", "Yes")]


def test_a_flag_or_a_refusal_as_the_reference_makes_a_question_unanswerable(project):
    declined = {"reference": "I don't know."}
    rows = [{"is_unanswerable": True}, {"is_unanswerable": False}, declined, declined | {"answerable": True}]
    found = rows_of(project.file("q.jsonl", [ROW | row for row in rows]))
    assert [row.answerable for row in found] == [False, True, False, True]


def test_promptfoos_checks_give_their_text_or_a_message(project):
    rows = [["question", "__expected"], ["A", "icontains:lima"], ["B", "similar(0.8): Quito"], ["C", "Bern"]]
    assert [r.references for r in rows_of(project.file("q.csv", table(*rows)))] == [
        ["lima"],
        ["Quito"],
        ["Bern"],
    ]
    with pytest.raises(BadInput, match=r'line 5: .*"not-contains"'):
        rows_of(project.file("q.csv", table(*rows, ["D", "not-contains:Rome"])))


@pytest.mark.parametrize(
    "cell", ["('a', 'b c')", "array(['a', 'b c'], dtype=object)", '{a,"b c"}', '[["a"], ["b c"]]']
)
def test_lists_in_other_notations_are_lists(project, cell):
    (row,) = rows_of(project.file("q.csv", table(["question", "contexts", "gold_ids"], ["Q", cell, cell])))
    assert [context.text for context in row.contexts] == row.gold_ids == ["a", "b c"]


def test_totals_and_notes_are_left_out_and_named(project):
    text = "question,reference,score\nTotal,,5\nWhy?,R,1\nAverage,,0.5\n\nChecked by Ann\n"
    dataset = Dataset(project.file("q.csv", text), project.folder / "scratch", {}, Read())
    assert build_index(dataset).index["line"].to_list() == [2, 3]
    assert "left out as totals or notes: rows 4, 6" in dataset.describe()


def test_a_large_csv_reads_as_a_small_one_does(project, monkeypatch):
    rows = [[f"{n:03}", f' Why "{n}",\r\n請問?', "1.10" if n % 2 else ""] for n in range(300)]
    text = table(["id", "question", "reference"], *rows)
    small = rows_of(path := project.file("q.csv", text))
    monkeypatch.setattr(encoding, "BLOCK", 499)
    calls, read_csv = [], pl.read_csv
    monkeypatch.setattr(
        pl, "read_csv", lambda *given, **options: calls.append(1) or read_csv(*given, **options)
    )
    assert rows_of(path) == small
    assert len(calls) > 10
    for old, new, message in [
        ("\n150,", "\n150,x,", "line 302: the header has 3"),
        ("\n150,", "\n149,", "line 302: .* line 300"),
    ]:
        with pytest.raises(BadInput, match=message):
            rows_of(project.file("q.csv", text.replace(old, new)))


def test_the_index_counts_words_as_the_rest_does(project):
    questions = [
        "How long, in days?",
        "退貨期限是幾天？",
        "iPhone15的價格 x_y",
        "これは何ですか",
        "naïve café",
    ]
    path = project.file("q.jsonl", [{"question": question} for question in questions])
    index = build_index(Dataset(path, project.folder / "scratch", {}, Read())).index
    assert index["words"].to_list() == list(map(length, questions))


def test_an_encoding_is_named_and_a_bad_byte_stops_the_run_with_its_line(project):
    text = "question,reference\n請問這項產品的價格是多少？,大約是 €20，運費另外計算。\n"
    path = project.file("q.csv", text.encode("cp950"))
    dataset = Dataset(path, project.folder / "scratch", {}, Read())
    assert "the encoding is cp950" in dataset.describe()
    assert "€20" in rows_of(path)[0].references[0]
    with pytest.raises(BadInput, match=re.compile(r"line 2: this is not utf-8.*read\.encoding.*cp950", re.S)):
        rows_of(path, read={"encoding": "utf-8"})


@pytest.mark.parametrize("question", ["退貨期限多久？", "退货期限多久？", "Le café ?"])
@pytest.mark.parametrize("count", [1, 30, 3000])
@pytest.mark.parametrize("stray", [b"\xa0", b"\xe9"])
def test_a_stray_byte_in_utf8_stops_with_its_line(project, question, count, stray):
    path = project.file("q.csv", ("question\n" + f"{question}\n" * count).encode() + b"Why" + stray + b"?\n")
    with pytest.raises(BadInput, match=rf"line {count + 2}: this is not utf-8 text.*read.encoding.$"):
        rows_of(path)


def test_a_last_question_is_not_taken_for_a_total(project):
    path = project.file("q.csv", "question,reference\nWho?,Ann\nTotal cost?,$100\nTotal,2\n")
    assert [row.question for row in rows_of(path)] == ["Who?", "Total cost?"]
