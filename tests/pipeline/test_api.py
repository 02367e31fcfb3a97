"""`evaluate` with rows, metrics of one's own, and a function as the system."""

import asyncio
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support.samples import answered

import ragtide
from ragtide import Score, metric
from ragtide.errors import BadInput, Stopped

pytestmark = pytest.mark.usefixtures("project")
ROWS = [
    {
        "id": 3,
        "question": "Three?",
        "answer": '{"a": [1]}',
        "reference": "x",
        "contexts": ["c"],
        "team": "red",
    },
    {"id": 1, "question": "One?", "answer": "no", "reference": "no", "contexts": ["c", "d"], "team": "blue"},
    {"id": None, "question": "二？", "answer": "[]", "reference": None, "contexts": [], "team": None},
]


def evaluate(*arguments, **options):
    return ragtide.evaluate.fn(*arguments, **options)


@metric
def valid_json(answer: str) -> bool:
    try:
        json.loads(answer)
    except ValueError:
        return False
    return True


@pytest.mark.parametrize("form", [list, pl.DataFrame, pd.DataFrame, pa.Table.from_pylist, pl.LazyFrame])
def test_rows_of_any_form_give_one_row_an_item_in_their_order(form):
    result = evaluate(form(ROWS), metrics=[valid_json, "exact_match"], name="support")
    frame = result.to_polars()
    assert (result["suite"], result["trial"], result["settings"]["dataset"]) == ("support", False, "rows")
    assert frame["item_id"].to_list()[:2] == ["3", "1"]
    assert frame.select("valid_json", "exact_match").rows() == [(1, 0), (0, 1), (1, None)]
    assert "<table>" in result._repr_html_() and valid_json("1")
    assert json.loads(json.dumps(result)) == result


def test_a_large_list_keeps_its_order_across_shards():
    rows = answered(1200)[::-1]
    frame = evaluate(rows, {"sample.size": "all"}, metrics="fuzzy").to_polars()
    assert frame["item_id"].to_list() == [row["id"] for row in rows]


def test_parameters_are_chosen_by_name_and_a_missing_input_is_not_applicable():
    seen = []

    async def everything(tags, question, contexts, reference, answer):
        seen.append((question, answer, reference, contexts, tags))
        return Score(np.float32(0.5), "Half.")

    def optional(reference=None):
        return np.bool_(reference is None)

    frame = evaluate(ROWS, metrics=[everything, optional]).to_polars()
    assert ("One?", "no", "no", ["c", "d"], {"team": "blue"}) in seen
    assert frame.select("everything", "everything.reason", "optional").rows()[1:] == [
        (0.5, "Half.", 0),
        (None, "此题缺少 reference。", 1),
    ]


def test_the_reference_that_suits_the_answer_best_counts():
    rows = [{"question": "?", "answer": "b", "reference": ["a", "b"]}]
    equal = metric(name="equal")(lambda answer, reference: answer == reference)
    differs = metric(name="differs", higher_is_better=False)(lambda answer, reference: answer != reference)
    assert evaluate(rows, metrics=[equal, differs]).to_polars().select("equal", "differs").rows() == [(1, 0)]


@pytest.mark.parametrize("result", [2, -0.1, float("nan"), "1", [1], KeyError("lost"), SystemExit(1)])
def test_an_exception_or_a_value_outside_0_to_1_fails_that_item_with_the_reason(result):
    def odd(question):
        if question == "One?" and isinstance(result, BaseException):
            raise result
        return result if question == "One?" else None if question == "Three?" else 1

    found = evaluate(ROWS, metrics=[odd])
    assert found.to_polars()["odd.status"].to_list() == ["not_applicable", "failed", "scored"]
    assert found["verdict"] == "inconclusive"
    assert (type(result).__name__ if isinstance(result, BaseException) else repr(result)) in found[
        "failures"
    ][0]["reason"]


def test_async_metrics_run_at_once_and_plain_ones_one_at_a_time():
    counts = {"open": 0, "most": 0}

    async def slow(answer):
        counts["open"] += 1
        counts["most"] = max(counts.values())
        await asyncio.sleep(0.02)
        counts["open"] -= 1
        return True

    def plain(answer):
        return asyncio.run(slow(answer))

    for function, most in ((plain, 1), (slow, 8)):
        evaluate(answered(12), metrics=[function])
        assert counts["most"] == most


def test_a_metrics_source_and_constants_are_in_its_signature(project):
    def signature(code):
        project.file("checks.py", f"from ragtide import metric\nCALLS = []\n{code}")
        dimensions = {"short": {"type": "python", "function": "checks:short"}}
        return project.write(answered(2), ["short"], dimensions=dimensions).run()["metrics"]["short"][
            "signature"
        ]

    code = "MOST = 9\ndef size(text): return len(text)\n@metric\ndef short(answer):\n"
    code += "    CALLS.append(1)\n    return size(answer) < MOST"
    changes = [("MOST = 9", "MOST = 8"), ("len(text)", "len(text.split())"), (" < ", " <= "), ("", "")]
    assert len({signature(code), *(signature(code.replace(*change)) for change in changes)}) == 4


def test_a_function_is_the_system_and_its_metrics_are_gated(project):
    def evaluate_with(wrong):
        def system(question):
            text = "no" if int(question.split()[1][:-1]) < wrong else "{}"
            return {"answer": text, "contexts": [{"text": "Found.", "source": "a"}]}

        rows = answered(24, gold_ids=["a"], category="all of them")
        return evaluate(rows, {"gate.max_drop": 0.02}, metrics=[valid_json, "mrr"], system=system, name="app")

    assert evaluate_with(0)["became_baseline"]
    passed, failed = evaluate_with(0), evaluate_with(3)
    assert (passed["verdict"], passed["notices"][1:], passed["metrics"]["mrr"]["mean"]) == ("pass", [], 1)
    assert "repeats its results" in failed["findings"][0]["text"]
    assert failed["metrics"]["valid_json"]["low"] < 0.875 and failed["slices"]


def test_a_system_without_contexts_has_the_datasets_or_is_refused_at_its_first_reply(project):
    def count(contexts):
        return len(contexts) / 2

    assert evaluate(ROWS, metrics=[count], system=lambda question: "So.").to_polars()["count"].to_list() == [
        0.5,
        1,
        0,
    ]
    with pytest.raises(BadInput, match="gives no contexts"):
        evaluate(answered(3, contexts=None), metrics=[count], system=lambda question: "So.")


def test_a_column_of_the_dataset_is_a_score(project):
    rows = [row | {"CSAT": value} for row, value in zip(answered(4), [5, "2", "", 9], strict=True)]
    dimensions = {"csat": {"type": "column", "column": "csat", "range": [1, 5], "threshold": 4}}
    project.write(rows, ["csat"], dimensions=dimensions).run()
    assert list(project.scores("csat").values()) == [1, 0.25, None, None]
    assert list(project.scores("csat", "status").values())[2:] == ["not_applicable", "failed"]
    with pytest.raises(BadInput, match='no row has a "nps"'):
        project.run({"dimensions.csat.column": "nps"})


def test_a_metric_of_ones_own_can_be_calibrated_but_not_kept_in_the_library(project):
    project.file("checks.py", "def long(answer): return len(answer) > 3")
    project.write(answered(1), ["long"], dimensions={"long": {"type": "python", "function": "checks:long"}})
    project.file(
        "labelled.jsonl",
        [{"question": a, "answer": a, "label": len(a) > 3} for a in ("a", "bbbb", "c", "dddd")],
    )
    found = project.cli("calibrate", "labelled.jsonl", "--metric", "long", "--json")
    assert found["balanced_accuracy"]["value"] == 1
    assert "belongs in a suite" in project.cli("dimensions", "add", "ragtide.toml", status=2)


@pytest.mark.parametrize(
    ("rows", "metrics", "expected"),
    [
        ([], ["fuzzy"], "no questions"),
        (["Why?"], ["fuzzy"], "row 1 is a str"),
        ({"question": ["Why?"]}, ["fuzzy"], "a list of dicts"),
        ([{"question": "Why?", "response": "So."}], ["fuzzy"], "^rows: no row has a reference"),
        (ROWS, [lambda answer: True], "a lambda has no name"),
        (ROWS, [metric(name="rouge_l")(lambda answer: True)], "is a built-in metric"),
        (ROWS, [valid_json, metric(name="valid_json")(lambda answer: True)], "two functions"),
        (ROWS, [len], 'parameter "obj"'),
    ],
)
def test_bad_arguments_are_refused_with_what_to_do(rows, metrics, expected):
    with pytest.raises(BadInput, match=expected):
        evaluate(rows, metrics=metrics)


def test_answer_relevance_needs_no_reference_and_a_dimension_of_that_name_still_wins(project, server):
    server.script = lambda request: request.verdict("partly_relevant")
    found = evaluate(answered(1, reference=None), metrics=["answer_relevance"], judge=server.section())
    assert found["metrics"]["answer_relevance"]["mean"] == 0.5
    own = {"answer_relevance": {"type": "string_match", "operator": "not_contains", "right": "Answer 1"}}
    project.write(answered(2), ["answer_relevance"], dimensions=own).run()
    assert project.scores("answer_relevance") == {"q0": 1, "q1": 0}


def test_the_flow_takes_a_frame_and_functions_too():
    for rows in (pl.DataFrame(ROWS), ROWS):
        result = ragtide.evaluate(rows, metrics=[valid_json], system=lambda question: "1")
        assert result.to_polars()["valid_json"].to_list() == [1, 1, 1]


def test_a_list_that_a_metric_reads_is_in_its_signature_and_one_that_it_fills_is_not(project):
    banned, seen, cache = ["refund"], [], {}

    def clean(answer):
        seen.append(answer)
        cache[answer] = not any(word in answer for word in banned)
        return cache[answer]

    def signature():
        result = ragtide.evaluate.fn(
            [{"question": "Q?", "answer": "A."}], store=project.store, metrics=[clean]
        )
        return result["metrics"]["clean"]["signature"]

    first = signature()
    assert signature() == first
    banned.append("free")
    assert signature() != first


def test_one_function_makes_two_metrics(project):
    def fixed(answer):
        return 0.6

    strict, loose = (metric(name=name, threshold=at)(fixed) for name, at in (("strict", 0.9), ("loose", 0.5)))
    frame = ragtide.evaluate.fn([{"question": "Q?", "answer": "A."}], metrics=[strict, loose]).to_polars()
    assert frame.select("strict.passed", "loose.passed").row(0) == (False, True)
    assert frame.schema["strict.reason"] == pl.String


def test_a_named_index_is_a_column_and_a_repeated_column_is_refused(project):
    frame = pd.DataFrame([["first", "Q?", "A", "A"]], columns=["id", "question", "reference", "answer"])
    ragtide.evaluate.fn(frame.set_index("id"), metrics=["exact_match"])
    assert project.scores("exact_match") == {"first": 1}
    with pytest.raises(BadInput, match='two columns are called "answer"'):
        ragtide.evaluate.fn(frame.rename(columns={"reference": "answer"}), metrics=["exact_match"])


def test_the_datasets_contexts_do_not_stand_in_for_a_system_that_lost_its_own(project):
    def found(contexts):
        return "gold" in contexts

    def run(system):
        rows = [{"question": f"Q{n}?", "contexts": ["gold"]} for n in range(3)]
        return ragtide.evaluate.fn(rows, metrics=[found], system=system)

    assert run(lambda question: {"answer": "A.", "contexts": None})["verdict"] == "inconclusive"
    with pytest.raises(Stopped, match="for some questions only"):
        run(lambda question: {"answer": "A."} | ({"contexts": []} if question == "Q1?" else {}))


def test_a_metric_that_calls_pytests_fail_fails_its_item(project):
    def strict(answer):
        pytest.fail("No.")

    result = ragtide.evaluate.fn([{"question": "Q?", "answer": "A."}], metrics=[strict])
    assert result["metrics"]["strict"]["failed"] == 1
