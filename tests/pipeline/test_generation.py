import pytest
from support.stand_in import completion, error

from ragtide.language.citations import read_citations, without_marks
from ragtide.language.declines import plainly_declines
from ragtide.records import Context
from ragtide.systems.extractive import extract

CONTEXTS = [
    Context("Shipping is free. Parcels arrive in two days.", "a"),
    Context("保固期是兩年。電池另計。", "b"),
]


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("When do parcels arrive?", "Parcels arrive in two days. [1]"),
        (
            "Is shipping free, and when do parcels arrive?",
            "Shipping is free. [1] Parcels arrive in two days. [1]",
        ),
        ("保固期多久？", "保固期是兩年。 [2]"),
    ],
)
def test_extractive_quotes_and_cites(question, expected):
    assert extract(question, [], CONTEXTS) == expected


@pytest.mark.parametrize("question", ["Who founded the company?", "創辦人是誰？"])
@pytest.mark.parametrize("contexts", [CONTEXTS, []])
def test_extractive_declines_without_evidence(question, contexts):
    answer = extract(question, [], contexts)
    assert plainly_declines(answer)
    assert answer.isascii() == question.isascii()


def test_citation_marks_in_their_usual_forms():
    answer = "Hi. Free [1]. Two years.[1, 2] 兩年【2】。In [2020] use `rows[1]` [1-2][9]."
    found = [(citation.claim, citation.rank) for citation in read_citations(answer, CONTEXTS)]
    assert found[:4] == [("Free", 1), ("Two years.", 1), ("Two years.", 2), ("兩年", 2)]
    assert [rank for _, rank in found[4:]] == [1, 2, 9]
    assert without_marks(answer, CONTEXTS) == "Hi. Free. Two years. 兩年。In [2020] use `rows[1]`."


@pytest.mark.parametrize(
    ("answer", "reference", "expected"),
    [
        ("Two years [1].", "Two years.", 1),
        ("Two years [1].", "Two years [1].", 1),
        ("The range is [1, 2].", "The range is.", 0),
        ("Pick from [20, 90].", "Pick from.", 0),
        ("SELECT tags[1] FROM t", "SELECT tags[2] FROM t", 0),
        ("[1, 2]", "1, 2", 1),
    ],
)
def test_brackets_that_are_data_stay_in_the_scored_text(project, answer, reference, expected):
    rows = [{"question": "Q", "answer": answer, "reference": reference, "contexts": ["a", "b"]}]
    assert project.write(rows, ["exact_match"]).run()["metrics"]["exact_match"]["mean"] == expected


def test_a_model_gets_the_template_and_settings_and_its_citations_are_read(project, server):
    project.file("docs/a.md", "Shipping is free. ${question}")
    server.script = lambda _: "<think>Hmm [3].</think>It is free [1]."
    generator = server.section(prompt="${contexts} | {x} $5 | ${question}", temperature=0.3, top_p=0.9)
    rows = [{"id": "q", "question": "Shipping ${contexts}?", "reference": "It is free."}]
    summary = project.write(rows, ["exact_match"], retriever={"path": "docs"}, generator=generator).run()
    (request,) = server.requests
    assert request.text == "[1] Shipping is free. ${question} | {x} $5 | Shipping ${contexts}?"
    assert (request.body["model"], request.body["temperature"], request.body["top_p"]) == (
        "stand-in",
        0.3,
        0.9,
    )
    (answer,) = project.sql("from answers")
    assert (answer["text"], answer["citations"][0]["source"], answer["input_tokens"]) == (
        "It is free [1].",
        "a.md",
        100,
    )
    assert summary["metrics"]["exact_match"]["mean"] == 1
    assert summary["stages"]["generate"]["output_tokens"] == 10


def test_a_model_alone_gets_the_question_as_it_is_on_every_run(project, server):
    server.script = lambda _: "select a[1]"
    project.write(
        [{"question": " To SQL: first a", "reference": "select a[1]"}], ["fuzzy"], generator=server.section()
    )
    assert [project.run()["metrics"]["fuzzy"]["mean"] for _ in range(2)] == [1, 1]
    body = {"model": "stand-in", "messages": [{"role": "user", "content": " To SQL: first a"}]}
    assert [request.body for request in server.requests] == [body, body]


def test_turns_see_the_systems_own_answers_and_fail_after_a_failed_one(project, server):
    def script(request):
        question = request.messages[-1]["content"]
        return error(400, code="content_filter") if question == "b2" else f"re {question}"

    server.script = script
    turns = ["a1", "b1", "a2", "b2", "a3", "b3"]
    rows = [{"id": q, "question": q, "conversation_id": q[0], "reference": "gold"} for q in turns]
    summary = project.write(rows, ["fuzzy"], generator=server.section()).run()
    assert "a1\nre a1\na2\nre a2\na3" in [request.text for request in server.requests]
    assert len(server.requests) == 5
    assert [id_ for id_, status in project.scores("fuzzy", "status").items() if status == "failed"] == [
        "b2",
        "b3",
    ]
    assert summary["verdict"] == "inconclusive"


def test_a_cut_off_answer_is_scored_but_reasoning_alone_is_a_failure(project, server):
    server.script = lambda r: completion("Half an" if r.text == "cut" else "<think>Let me", "length")
    rows = [{"id": q, "question": q, "reference": "Half an answer"} for q in ("cut", "lost")]
    summary = project.write(rows, ["rouge_l"], generator=server.section(max_tokens=2)).run()
    assert project.scores("rouge_l") == {"cut": 0.8, "lost": None}
    assert "cut off" in summary["notices"][0]
