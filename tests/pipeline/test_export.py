import csv
import json

import openpyxl
import polars as pl
import pytest
from support.samples import answered

FORMULAS = ["=1+1", "{=1+1}", "@SUM(A1)", "-2+3", "退貨期限是七天"]


@pytest.fixture
def finished(project):
    rows = [row | {"answer": answer} for row, answer in zip(answered(5, team="=x"), FORMULAS, strict=True)]
    project.write(rows, ["fuzzy"]).run()
    return project


def test_in_excel_a_formula_stays_text(finished):
    finished.cli("export", "latest", "-o", "out.xlsx")
    header, *rows = openpyxl.load_workbook("out.xlsx").active.iter_rows()
    columns = {cell.value: [row[i] for row in rows] for i, cell in enumerate(header)}
    assert [(cell.value, cell.data_type) for cell in columns["answer"]] == [(text, "s") for text in FORMULAS]
    assert [cell.value for cell in columns["fuzzy"]] == list(finished.scores("fuzzy").values())


def test_csv_opens_in_excel_as_chinese_and_runs_no_formula(finished):
    path = finished.folder / finished.cli("export", "--json")["output"]
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    rows = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
    assert [row["answer"] for row in rows] == ["'=1+1", "{=1+1}", "'@SUM(A1)", "'-2+3", "退貨期限是七天"]
    assert rows[0]["tag.team"] == "'=x"


@pytest.mark.parametrize("name", ["out.parquet", "out.xlsx", "out.jsonl"])
def test_an_export_runs_again_to_the_same_scores(finished, name):
    before = list(finished.scores("fuzzy").values())
    finished.cli("export", "-o", name)
    finished.run({"dataset": name})
    assert list(finished.scores("fuzzy").values()) == before


def test_parquet_and_bedrock_hold_the_scores_and_the_dataset_is_safe(finished):
    finished.cli("export", "--format", "parquet", "-o", "a")
    finished.cli("export", "--format", "bedrock", "-o", "b")
    assert pl.read_parquet("a")["fuzzy.status"].to_list() == ["scored"] * 5
    first = json.loads((finished.folder / "b").read_text().splitlines()[0])["conversationTurns"][0]
    assert (first["output"]["text"], first["results"][0]["metricName"]) == ("=1+1", "fuzzy")
    assert "own dataset" in finished.cli("export", "-o", "questions.jsonl", status=2)
    assert "--format" in finished.cli("export", "-o", "out.doc", status=2)


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.parquet", "out.jsonl"])
def test_what_was_missing_does_not_come_back_as_empty(project, name):
    rows = answered(3, gold_ids=["a"], contexts=[{"text": "t", "source": "a"}])
    rows[1] |= {"answer": None, "contexts": None}
    rows[2] |= {"answer": "", "contexts": []}
    project.write(rows, ["exact_match", "mrr"]).run()
    project.cli("export", "-o", name)
    project.run({"dataset": name, "metrics": ["exact_match"]})
    assert list(project.scores("exact_match").values()) == [0, None, 0]
    assert len(project.sql("from retrievals")) == 4


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.parquet", "out.jsonl"])
def test_an_export_in_many_batches_equals_one_in_a_single_batch(project, monkeypatch, name):
    rows = [row | {"conversation_id": f"c{n % 4}"} for n, row in enumerate(answered(7))]
    rows[3] |= {"late": "a tag", "must_pass": True, "contexts": [{"text": "t", "source": "a", "score": 0.5}]}
    project.write(rows, ["fuzzy"]).run()

    def exported():
        project.cli("export", "-o", name)
        if name.endswith(".xlsx"):
            return list(openpyxl.load_workbook(name).active.values)
        return pl.read_parquet(name).to_dicts() if "parquet" in name else (project.folder / name).read_bytes()

    whole = exported()
    monkeypatch.setattr("ragtide.history.batches.SIZE", 1)
    assert exported() == whole
    assert all(row["question"] in str(whole) for row in rows)
