import json
import re

import numpy as np
import pytest
from scipy import stats
from support.samples import answered

from ragtide.errors import BadInput
from ragtide.flows.calibrate import calibrate
from ragtide.metrics.stats.agreement import MEASURES, agreement
from ragtide.suite.loading import load_suite


def measured(labels, values, groups=None):
    return agreement(labels, values, groups or list(map(str, range(len(labels)))), (0.5, 0.5), seed=0)


def test_the_measures_by_hand_and_against_scipy():
    labels, values = [1, 1, 1, 0.5, 0, 0], [0.9, 0.6, 0.3, 0.8, 0.6, 0.1]
    found = measured(labels, values)
    expected = [
        (3 / 4 + 1 / 2) / 2,
        6.5 / 8,
        0.25,
        stats.pearsonr(labels, values)[0],
        stats.spearmanr(labels, values)[0],
    ]
    assert [found[name]["value"] for name in MEASURES] == pytest.approx(expected)
    assert (found["best_threshold"]["threshold"], found["best_threshold"]["balanced_accuracy"]) in [
        (0.3, 0.75),
        (0.8, 0.75),
    ]


def test_undefined_measures_are_null_and_perfect_agreement_keeps_a_width():
    for labels in ([], [1, 1, 1]):
        found = measured(labels, labels)
        assert [found[name]["value"] for name in MEASURES] + [found["best_threshold"]] == [None] * 6
    perfect = measured([1, 0] * 5, [1, 0] * 5)["balanced_accuracy"]
    assert perfect["low"] < 0.8 < perfect["value"] == perfect["high"] == 1


def test_intervals_cover_the_truth_where_rows_share_a_question():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(60):
        truth = rng.random(60) < 0.6
        said = truth ^ (rng.random(60) < 0.2)
        found = measured(
            *(np.repeat(column, 3).tolist() for column in (truth, said, np.arange(60).astype(str)))
        )
        covered += found["balanced_accuracy"]["low"] <= 0.8 <= found["balanced_accuracy"]["high"]
    assert covered >= 54


def test_the_command_reports_agreement_and_the_worst_disagreements(project, server):
    labels = [1, 1.0, "yes", 0, False, 0, None]
    rows = [
        {"id": f"q{i}", "question": f"Q{i}", "response": "A", "reference": "R", "Label": label}
        for i, label in enumerate(labels)
    ]
    server.script = lambda request: request.verdict(
        "correct" if re.search("Q[0-3]", request.text) else "incorrect"
    )
    project.file("labelled.jsonl", rows)
    arguments = ["calibrate", "labelled.jsonl", "--metric", "correctness", "--judge", "openai/m"]
    found = project.cli(*arguments, "--json", env={"OPENAI_BASE_URL": server.url})
    assert (found["scored"], found["balanced_accuracy"]["value"]) == (6, pytest.approx(5 / 6))
    assert [row["item_id"] for row in found["disagreements"]] == ["q3"]
    assert "item q3: people 0.00, judge 1.00" in project.cli(*arguments, env={"OPENAI_BASE_URL": server.url})
    assert len(server.requests) == 6


def labelled(project, server, rows, metric, **sections):
    return calibrate(load_suite(project.write(rows, [metric], judge=server.section(), **sections).suite))


def test_context_relevance_is_held_against_its_best_passage(project, server):
    def script(request):
        second = "relevant" if "Question 0" in request.text else "irrelevant"
        return json.dumps({"passage_1": {"label": "irrelevant"}, "passage_2": {"label": second}})

    server.script = script
    rows = [row | {"label": 1 - i} for i, row in enumerate(answered(2, contexts=["a", "b"]))]
    assert labelled(project, server, rows, "context_relevance")["balanced_accuracy"]["value"] == 1


def test_a_dimension_takes_labels_on_its_own_range(project, server):
    server.script = lambda request: re.search(r"Answer (\d)", request.text)[1]
    rows = [row | {"label": i or 0.0} for i, row in enumerate(answered(6))]
    found = labelled(project, server, rows, "d", dimensions={"d": {"type": "llm_score", "threshold": 4}})
    assert (found["confusion"]["both_yes"], found["kappa"]["value"], found["pearson"]["value"]) == (2, 1, 1)


@pytest.mark.parametrize(
    ("label", "expected"), [(None, 'no row has a "label"'), (4, "line 1"), ("maybe", "line 1")]
)
def test_bad_labels_are_refused_before_any_call(project, server, label, expected):
    with pytest.raises(BadInput, match=expected):
        labelled(project, server, answered(1, label=label), "correctness")
    assert not server.requests
