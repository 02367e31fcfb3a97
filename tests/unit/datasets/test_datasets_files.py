"""The readers, called directly: formats, cells and limits."""

import csv
import datetime
import io
import json
import zipfile
from pathlib import Path

import openpyxl
import polars as pl
import pytest
import xlsxwriter
from support.paths import DOCS
from support.reading import rows_of

from ragtide.datasets import limits
from ragtide.errors import BadInput
from ragtide.language.encoding import TextFile
from ragtide.records import Context

ROWS = [
    {
        "id": "007",
        "question": "退貨期限是幾天？",
        "reference": "NA",
        "answer": "1.10",
        "contexts": ["a, b", 'c"'],
    },
    {"id": "8", "question": "Two\nlines; one, cell?", "reference": "None", "answer": "", "contexts": []},
    {"id": "9", "question": "null", "reference": "a|b", "answer": "null", "contexts": ["p"]},
]
COLUMNS = {key: [row[key] for row in ROWS] for key in ROWS[0]}
TABLE = [list(COLUMNS)] + [
    [(json.dumps(v) if v else "") if isinstance(v, list) else v for v in row.values()] for row in ROWS
]


def delimited(table, separator=","):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(table)
    return text.getvalue()


def workbook(change=lambda book, sheet: None, **sheets):
    with xlsxwriter.Workbook(content := io.BytesIO(), {"in_memory": True}) as book:
        for name, table in sheets.items():
            sheet = book.add_worksheet(name)
            for number, cells in enumerate(table):
                sheet.write_row(number, 0, cells)
        change(book, sheet)
    return content.getvalue()


def parquet(columns):
    pl.DataFrame(columns).write_parquet(content := io.BytesIO())
    return content.getvalue()


@pytest.fixture
def read(project):
    def rows(name, content, **options):
        return rows_of(project.file(name, content), **options)

    return rows


UNTIDY = [["Questions"], [], ["Made by", "Ann"], *([["", *row, ""] for row in TABLE]), [""] * 7]
FILES = {
    "plain.csv": delimited(TABLE),
    "big5.csv": delimited(TABLE).encode("big5"),
    "tabs.txt": delimited(TABLE, "\t").encode("utf-16"),
    "plain.tsv": delimited(TABLE, "\t"),
    "semicolons.csv": delimited(TABLE, ";").encode("utf-8-sig"),
    "declared.csv": "sep=^\r\n" + delimited(TABLE, "^"),
    "untidy.csv": delimited(UNTIDY),
    "spaces.csv": "\n".join(" , ".join('"' + c.replace('"', '""') + '"' for c in row) for row in TABLE),
    "joined.csv": delimited(TABLE[:2]) + "\ufeff" + delimited([TABLE[0], *TABLE[2:]]),
    "plain.xlsx": workbook(data=TABLE),
    "untidy.xlsx": workbook(notes=[["Read me", "first"], ["Ask", "Ann"]], data=UNTIDY),
    "plain.parquet": parquet(COLUMNS),
    "list.json": json.dumps(ROWS, indent=1),
    "list.jsonl": json.dumps(ROWS),
    "lines.json": ROWS,
    "printed.jsonl": "\n".join(json.dumps(row, indent=1) for row in ROWS),
    "nested.json": json.dumps({"prompt": "Be kind.", "run": {"questions": ROWS, "scores": [{"a": 1}]}}),
    "columns.json": json.dumps(COLUMNS),
    "pandas.json": json.dumps({key: dict(enumerate(values)) for key, values in COLUMNS.items()}),
    "split.json": json.dumps({"columns": list(COLUMNS), "data": [list(row.values()) for row in ROWS]}),
    "keyed.json": json.dumps({row["id"]: {k: v for k, v in row.items() if k != "id"} for row in ROWS}),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_rows(read, name):
    assert [
        (row.id, row.question, *row.references, row.answer, [c.text for c in row.contexts], row.tags)
        for row in read(name, FILES[name])
    ] == [(*row.values(), {}) for row in ROWS]


@pytest.mark.parametrize(
    ("cell", "texts"),
    [
        ("""['a', "b's"]""", ["a", "b's"]),
        ('["a","b"]', ["a", "b"]),
        ("['a' 'b'\n 'c\\nd']", ["a", "b", "c\nd"]),
        ("[“a”，“b”]", ["a", "b"]),
        ("[{'text': 'a', 'score': None, 1: 2}]", ["a"]),
        *((text, [text]) for text in ("plain | text", "[1] See the manual", "[1]", '["Hi"] is a song')),
    ],
)
def test_a_contexts_cell_may_hold_a_list(read, cell, texts):
    (row,) = read("q.csv", delimited([["question", "contexts"], ["Q", cell]]))
    assert row.contexts == [Context(text) for text in texts]


@pytest.mark.parametrize(
    "cell", ['["a", "cut sh', "['a' ... 'z']", "[Document(page_content='a')]", "['a', open('made', 'w')]"]
)
def test_a_broken_list_is_refused_and_never_executed(read, cell):
    with pytest.raises(BadInput, match='line 2: "contexts" starts like a list'):
        read("q.csv", delimited([["question", "contexts"], ["Q", cell]]))
    assert not Path("made").exists()


def test_a_reference_is_one_text_unless_it_is_plainly_a_list(read):
    cells = ["a; b, c", "[1, 2]", '[{"a": "b"}]', "['a', 'b']", "[]"]
    rows = read("q.csv", delimited([["question", "reference"], *(["Q", cell] for cell in cells)]))
    assert [row.references for row in rows] == [*([cell] for cell in cells[:3]), ["a", "b"], []]


def test_gold_ids_are_split_as_people_type_them_but_a_known_source_is_not(read):
    cells = ["1, 02", "1;02", "1\n02", "1、02", "[1, 02]", "['1', '02']", "1 | 02", "Doe, J.md; my file.md"]
    table = delimited([["question", "gold_ids"], *(["Q", cell] for cell in cells)])
    rows = read("q.csv", table, is_source="Doe, J.md".__eq__)
    assert [row.gold_ids for row in rows] == [["1", "02"]] * 7 + [["Doe, J.md", "my file.md"]]


def test_a_column_that_is_empty_throughout_is_missing(read):
    (row,) = read("q.csv", "question,reference,answer,contexts\nQ,R,,\n")
    assert (row.answer, row.contexts) == (None, None)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("q.csv", 'question,reference,note\n"A\nB",b,c\nHi, you,b,\n', "line 4: the header has 3 cells"),
        ("q.csv", "question,reference\nA,b\nC\n", "line 3: the header has 2 cells, but this row has 1"),
        ("q.csv", 'question,reference\nA,"b\nC,d\n', "line 2: a quote is not closed"),
        ("q.csv", 'question,reference\nA,"b\nC,"d"\n', "line 2: a quote is not closed"),
        ("q.csv", "question,reference,reference\nA,b,c\n", 'two columns are named "reference"'),
        ("q.csv", "Frage;Art\nA;query\nB;x\n", 'no "question" column, only Frage, Art'),
        ("q.jsonl", '{"question": "A", "question": "B"}', 'line 1: "question" is given twice'),
        ("q.json", '[\n{"question": "A"},\n]', "line 3: this is not valid JSON"),
        ("q.json", '[{"question": "A"}, {"id": 1}]', 'record 2: "question" is missing'),
        ("q.json", json.dumps({"dev": ROWS, "test": ROWS}), "under dev and test"),
        ("q.json", '{"question": ["A", "B"], "reference": ["a"]}', '"reference" has 1'),
        ("q.json", "[" * 101 + "]" * 101, "more than 100 levels"),
        ("q.xlsx", workbook(data=[[], ["question", "id"], ["", "a"], ["Q", "b"]]), 'row 3: "question"'),
        ("q.xlsx", workbook(lambda _, s: s.write("B2", "=NA()", None, "#N/A"), a=TABLE), "row 2: .* formula"),
        ("q.xlsx", workbook(lambda _, s: s.write("XFD1048576", "x"), data=TABLE), "50,000,000 cells"),
        ("q.xlsx", workbook(data=TABLE)[:900], "not readable as an Excel"),
        ("q.xls", "question\nA", "not readable as an Excel"),
        ("q.parquet", parquet(COLUMNS)[:-9], "not readable as parquet"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_a_file_that_could_be_misread_is_refused(read, name, content, message):
    with pytest.raises(BadInput, match=message):
        read(name, content)


def test_excel_cells_read_as_they_are_shown(read):
    cells = [
        (1, "General", "1"),
        (0.1 + 0.2, "General", "0.3"),
        (1e-12, "General", "1e-12"),
        (1.1, "0.00", "1.10"),
        (7, "000", "007"),
        (0.155, "0.0%", "15.5%"),
        (1234.5, '"NT$"#,##0', "NT$1,235"),
        ("1.10", "General", "1.10"),
        ("2024-01-02 00:00:00", "@", "2024-01-02 00:00:00"),
        (datetime.date(2024, 1, 2), "d/m/yy", "2024-01-02"),
        (datetime.time(9, 30), "hh:mm", "09:30"),
    ]

    def fill(book, sheet):
        for row, (value, code, _) in enumerate(cells, start=1):
            sheet.write(row, 1, "Q")
            sheet.write(row, 2, value, book.add_format({"num_format": code}))

    rows = read("q.xlsx", workbook(fill, data=[["", "question", "reference"]]))
    assert [row.references for row in rows] == [[shown] for *_, shown in cells]


def test_a_formula_without_a_result_is_not_an_empty_answer(read):
    book = openpyxl.Workbook()
    for cells in (["question", "answer"], ["A", "=A2"], ["B", "b"]):
        book.active.append(cells)
    book.save(content := io.BytesIO())
    with pytest.raises(BadInput, match='row 2: "answer" holds a formula'):
        read("q.xlsx", content.getvalue())


def test_a_merged_cell_counts_for_each_of_its_rows(read):
    table = [["SessionId", "Prompt"], ["", "A"], ["", "B"], ["", "C"]]
    rows = read("q.xlsx", workbook(lambda _, sheet: sheet.merge_range("A2:A3", "s1"), data=table))
    assert [row.conversation_id for row in rows] == ["s1", "s1", None]


def test_parquet_numbers_and_gaps_read_like_typed_ones(read):
    rows = read(
        "q.parquet", parquet({"id": [1, 2], "question": ["A", "B"], "reference": [3.0, float("nan")]})
    )
    assert [(row.id, row.references) for row in rows] == [("1", ["3"]), ("2", [])]


def test_a_long_cell_loads(read):
    assert len(read("q.csv", f'question,reference\nQ,"{"a b," * 50_000}"\n')[0].references[0]) == 200_000


def test_a_file_past_a_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "BYTES", 100_000)
    monkeypatch.setattr(limits, "CHARACTERS", 40_000)
    with zipfile.ZipFile(bomb := io.BytesIO(workbook(data=TABLE)), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/more.xml", " " * 200_000)
    repeated = ["x" * 30_000] * 10
    for name, content, message in [
        ("q.csv", "question\n" + "Q\n" * 60_000, "100,000 bytes, the limit"),
        ("q.csv", "question\n" + "Q" * 50_000, "line 2: this is longer"),
        ("q.jsonl", [{"question": "Q" * 50_000}], "line 1: this is longer"),
        ("q.xlsx", bomb.getvalue(), "when unpacked"),
        ("q.xlsx", workbook(data=[["question"], *zip(repeated)]), "when unpacked"),
        ("q.parquet", parquet({"question": repeated}), "when unpacked"),
    ]:
        with pytest.raises(BadInput, match=message):
            read(name, content)


def test_the_manual_states_the_limits():
    manual = (DOCS / "datasets.md").read_text(encoding="utf-8")
    for limit in (limits.BYTES, limits.CHARACTERS, limits.ROWS, limits.COLUMNS, limits.CELLS, limits.DEPTH):
        assert f" {limit:,} " in manual


@pytest.mark.parametrize("encoding", ["big5", "gbk", "utf-16", "utf-16-le"])
def test_chinese_is_read_on_the_last_line_of_a_large_file(project, encoding):
    last = (
        "請問這項產品的保固期限是多久？如果在期限之內發生故障，我們應該如何申請維修服務，需要準備哪些文件？"
    )
    rows = ["question", *(f"Question {number}?" for number in range(30_000)), last]
    assert list(TextFile(project.file("a.csv", "\n".join(rows).encode(encoding))).lines()) == rows
