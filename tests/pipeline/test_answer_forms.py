"""Reasoning, citation marks and sources, in the forms that real systems give them."""

import unicodedata

import pytest

from ragtide.language.citations import read_citations, without_marks
from ragtide.language.reasoning import without_reasoning
from ragtide.records import Context
from ragtide.run.sources import match_sources

RUN = ("run", "ragtide.toml", "--direct", "--json")
REASONED = [
    "<think>Is it May?</think>\nJune.",
    "Is it May? No.\n</think>\n\nJune.",
    "<details open> <summary> Thinking... </summary>Is it May?</details>\n\nJune.",
]
MARKS = [
    *(
        "[2]",
        "[ID:1]",
        "##1$$",
        "[doc2]",
        "[terms.pdf#page=4]",
        "【4:1†source】",
        "[citation:2]",
        "[Source 2]",
    ),
    *("[2](https://example.com/terms)", "[[2]]", "<ref>[2]</ref>", "[來源2]"),
]
CONTEXTS = [
    {"text": "Other.", "source": "kb/other.pdf"},
    {"text": "It ends in June.", "source": "kb/terms.pdf"},
]


@pytest.mark.parametrize("own_system", [False, True])
def test_reasoning_is_no_part_of_any_answer(project, own_system):
    project.file("echo.py", "def ask(question): return question")
    rows = [{"question": text, "reference": "June.", "answer": text} for text in REASONED]
    sections = {"generator": {"model": "python", "function": "echo:ask"}} if own_system else {}
    assert project.write(rows, ["exact_match"], **sections).cli(*RUN)["metrics"]["exact_match"]["mean"] == 1


@pytest.mark.parametrize(
    "text",
    [
        "End it with `</think>`.",
        "The </think> tag ends it.",
        "Use <think>x</think>.",
        'It is "</think>" there.',
        "[Reasoning] Cheap. [Answer] Yes",
        "<think> tags hold it.",
    ],
)
def test_an_answer_that_mentions_a_tag_stays_whole(text):
    assert without_reasoning(text) == text


def test_every_form_of_mark_cites_as_a_number_does(project):
    rows = [
        {"question": mark, "reference": "In June.", "answer": f"In June {mark}.", "contexts": CONTEXTS}
        for mark in MARKS
    ]
    assert project.write(rows, ["exact_match"]).cli(*RUN)["metrics"]["exact_match"]["mean"] == 1
    cited = [[(c["rank"], c["text"]) for c in row["citations"]] for row in project.sql("from answers")]
    assert cited == [[(2, "It ends in June.")]] * len(MARKS)


def test_a_files_name_is_a_mark_where_the_passages_have_no_sources():
    assert without_marks("In June [terms.pdf#page=4].", [Context("a")]) == "In June."


def test_an_answer_that_cites_passage_0_counts_from_0():
    contexts = [Context("a"), Context("b")]
    assert [cited.text for cited in read_citations("One [0]. Two [1].", contexts)] == ["a", "b"]


@pytest.mark.parametrize("text", ["Take items[0].", "It lies in [0, 1].", "Read [notes.md](a/notes.md)."])
def test_brackets_that_cite_nothing_stay(text):
    assert without_marks(text, [Context("a", "notes.md")]) == text


def test_sources_match_gold_ids_that_are_spelt_differently(project):
    pairs = [
        ("s3://kb/hr/leave.md", "hr/leave.md"),
        ("/srv/kb/hr/pay.md", "hr/pay.md"),
        ("hr/bonus.md#chunk-3", "hr/bonus.md"),
        ("hr\\travel.md", "hr/travel.md"),
        ("hr/%E8%AB%8B%E5%81%87.md", "hr/請假.md"),
        (unicodedata.normalize("NFD", "hr/café.md"), "hr/café.md"),
        (12, 12.0),
    ]
    rows = [
        {"question": "Q?", "id": str(n), "gold_ids": [gold], "contexts": [{"text": "t", "source": source}]}
        for n, (source, gold) in enumerate(pairs)
    ]
    rows += [
        {
            "id": "a",
            "question": "Q?",
            "gold_ids": "a.md",
            "contexts": [{"id": "5c", "text": "t", "metadata": {"file_name": "a.md"}}],
        },
        {
            "id": "b",
            "question": "Q?",
            "gold_ids": "d7",
            "contexts": [{"id": "s1", "content": "t", "document_id": "d7"}],
        },
    ]
    summary = project.write(rows, ["recall@1"]).cli(*RUN)
    assert summary["metrics"]["recall@1"]["mean"] == 1
    assert '"/srv/kb/hr/pay.md" as "hr/pay.md"' in " ".join(summary["notices"])
    assert not summary["causes"]["retriever"]


def test_a_folder_is_searched_with_gold_ids_written_on_windows(project):
    project.file("docs/hr/leave.md", "Leave is 20 days.")
    project.write([{"question": "Leave?", "gold_ids": ["hr\\leave.md"]}], ["mrr"], retriever={"path": "docs"})
    assert project.cli(*RUN)["metrics"]["mrr"]["mean"] == 1


@pytest.mark.parametrize(
    ("sources", "gold", "expected"),
    [
        (["hr/a.md", "it/a.md"], ["a.md"], {}),
        (["a.md"], ["hr/a.md", "it/a.md"], {}),
        (["a.md#4"], ["a.md#3"], {}),
        (["data.md"], ["a.md"], {}),
        (["1", "1.0"], ["1"], {"1": "1"}),
        (["old/a.md", "b.md"], ["a.md", "b.md"], {"b.md": "b.md"}),
        (["s3://kb/old/hr/a.md", "s3://kb/hr/b.md"], ["hr/a.md", "hr/b.md"], {"s3://kb/hr/b.md": "hr/b.md"}),
        (["s3://kb/a.md", "s3://kb/old/a.md"], ["a.md"], {"s3://kb/a.md": "a.md"}),
        (["/kb/hr/a.md"], ["a.md", "hr/a.md"], {"/kb/hr/a.md": "hr/a.md"}),
        (["a.md#1", "a.md#2"], ["a.md"], {"a.md#1": "a.md", "a.md#2": "a.md"}),
        (["hr/a.md"], ["s3://kb/hr/a.md"], {"hr/a.md": "s3://kb/hr/a.md"}),
    ],
)
def test_only_a_sure_match_counts(sources, gold, expected):
    assert match_sources(sources, gold) == expected


def test_a_run_in_which_no_source_matches_does_not_pass(project):
    rows = [{"question": "Q?", "gold_ids": ["leave.md"], "contexts": [{"text": "t", "source": "5c1f"}]}]
    (finding,) = project.write(rows, ["recall@1"]).cli(*RUN, status=3)["findings"]
    assert "(5c1f)" in finding["text"] and "(leave.md)" in finding["text"]


@pytest.mark.parametrize(
    ("answer", "ranks"),
    [
        ("不得有欺诈行为[1]。", [1]),
        ("A month for returns [2].", [2]),
        ("So [ID:0, ID:1].", [1, 2]),
        ("So [Source 1, Source 2].", [1, 2]),
        ("两年[1]。取列表[0]即可。", [1]),
    ],
)
def test_marks_beside_words_that_could_mislead(answer, ranks):
    assert [cited.rank for cited in read_citations(answer, [Context("a"), Context("b")])] == ranks
