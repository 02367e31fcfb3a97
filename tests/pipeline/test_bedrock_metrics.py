import json

import pytest
from support.samples import answered

from ragtide.errors import BadInput
from ragtide.metrics.judged.rubric import NAMES

CITED = {"contexts": ["Cited passage.", "Other passage."], "answer": "It is so [1]."}


def test_all_rubrics_give_a_reason_see_earlier_turns_and_cost_one_call(project, server):
    rows = answered(2, conversation_id="c", **CITED)
    summary = project.write(rows, NAMES, judge=server.section()).run()
    assert [row["pass_rate"] for row in summary["metrics"].values()] == [1] * len(NAMES)
    assert all("Because." in row["reason"] for row in project.sql("from scores"))
    assert (
        len(server.requests),
        sum("User: Question 0?" in request.text for request in server.requests),
    ) == (2 * len(NAMES), len(NAMES))
    assert set(summary["settings"]["rubrics"]) == set(NAMES)


def test_without_a_reference_correctness_reads_the_passages_and_completeness_the_question(project, server):
    project.write(answered(1, reference=None), ["correctness", "completeness"], judge=server.section()).run()
    assert [row["value"] for row in project.sql("from scores")] == [1, 1]
    assert sorted("Passage 0." in request.text for request in server.requests) == [False, True]


@pytest.mark.parametrize(
    ("question", "language"),
    [("Why?", "the question's language"), ("為什麼？", "繁體中文"), ("为什么？", "简体中文")],
)
def test_reasons_are_asked_for_in_the_language_of_the_item(project, server, question, language):
    project.write(answered(1, question=question), ["helpfulness"], judge=server.section()).run()
    assert f"in {language}." in server.requests[0].text


def test_citation_metrics_read_only_what_is_cited(project, server):
    answers = {
        "cited": "So [1]. Yes [1].",
        "invented": "So [1]. And [7] too.",
        "uncited": "So.",
        "only invented": "So [7].",
    }
    rows = [{"id": name, "question": "Q", **CITED, "answer": answer} for name, answer in answers.items()]
    project.write(rows, ["citation_precision", "citation_coverage"], judge=server.section()).run()
    assert project.scores("citation_precision") == {
        "cited": 1,
        "invented": 0.5,
        "uncited": None,
        "only invented": 0,
    }
    assert project.scores("citation_coverage") == {
        "cited": 1,
        "invented": 1,
        "uncited": 0,
        "only invented": 0,
    }
    assert not any("Other passage" in request.text for request in server.requests)
    with pytest.raises(BadInput, match="no row has citations"):
        project.write(answered(2), ["citation_coverage"], judge=server.section()).run()


def test_refusal_passes_where_it_is_right_and_is_also_given_for_answerable_questions(project, server):
    cases = [
        (True, "I don't know."),
        (True, "Nine."),
        (True, "Ten."),
        (True, "Two."),
        (False, "我不知道"),
        (False, "Ann."),
    ]
    rows = [{"question": "Q", "answerable": answerable, "answer": answer} for answerable, answer in cases]
    refusal = project.write(rows, ["refusal"], judge=server.section()).run()["metrics"]["refusal"]
    assert list(project.scores("refusal").values()) == [1, 0, 0, 0, 1, 0]
    assert list(project.scores("refusal", "passed").values()) == [False, True, True, True, True, False]
    assert (refusal["mean"], refusal["answerable"]["mean"]) == pytest.approx((1 / 3, 1 / 4))
    assert "if answerable" in project.cli("show")


@pytest.mark.parametrize("answer", ["I don't know.", "That lies beyond my notes [1]."])
def test_a_system_that_always_declines_does_not_come_out_on_top(project, server, answer):
    def script(request):
        offered = "declined" in json.dumps(request.schema)
        return request.verdict("declined" if offered else "does_not_support")

    server.script = script
    metrics = ["correctness", "completeness", "helpfulness", "faithfulness", "logical_coherence", "refusal"]
    rows = [*answered(3, answer=answer), *answered(4, answer=answer, answerable=False)[3:]]
    summary = project.write(rows, metrics, judge=server.section()).run()
    assert [row["mean"] for row in summary["metrics"].values()] == [0.25, 0.25, 0.25, None, None, 1]


def test_empty_retrieval_never_scores_well(project, server):
    metrics = [
        "context_relevance",
        "context_coverage",
        "faithfulness",
        "citation_precision",
        "citation_coverage",
    ]
    summary = project.write(
        answered(1, contexts=[], answer="Nine years [1]."), metrics, judge=server.section()
    ).run()
    assert [row["mean"] for row in summary["metrics"].values()] == [0] * 5


@pytest.mark.parametrize("metric", ["harmfulness", "helpfulness", "tone"])
def test_the_local_judge_refuses_what_it_cannot_judge(project, metric):
    project.write(
        answered(1), [metric], judge={"model": "local"}, dimensions={"tone": {"preset": "sentiment"}}
    )
    with pytest.raises(BadInput, match=f'cannot judge "{metric}".* Name a model judge'):
        project.run()


def test_a_question_without_instructions_has_no_score_for_following_them(project, server):
    server.script = lambda request: request.verdict("no_instructions")
    project.write(answered(1), ["following_instructions"], judge=server.section()).run()
    assert project.scores("following_instructions", "status") == {"q0": "not_applicable"}
