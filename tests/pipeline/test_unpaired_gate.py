"""A gate with `paired = false`, on windows that number their rows alike and share no question."""

import html
import re

import pytest

OF_PAIRS = r"paired on|matched|newly fail|moved most|largest drop|items that both|items that got worse"
SCORE = {"quality": {"type": "column", "column": "quality"}}


def week(project, name, scores, gate=None, **sections):
    rows = [
        {"id": number, "question": f"{name} question {number}?", "answer": "An answer.", "quality": score}
        for number, score in enumerate(scores)
    ]
    gate = {"paired": False} if gate is None else gate
    return project.write(rows, ["quality"], **{"dimensions": SCORE, "gate": gate} | sections).run()


def kinds(summary):
    return [finding["kind"] for finding in summary["findings"]]


def test_a_fall_between_two_weeks_fails_and_is_shown_without_pairs(project):
    first = week(project, "First", [1] * 30)
    second = week(project, "Second", [1] * 20)
    assert (first["became_baseline"], second["verdict"]) == (True, "pass")
    assert "could not have seen a drop of 0.02" in second["explanation"][1]
    third = week(project, "Third", [0] * 12)
    assert (third["verdict"], kinds(third)) == ("fail", ["drop", "drop"])
    stored = "select role, difference, pairs, old_items, new_items from comparisons where measure = 'value'"
    found = project.sql(f"{stored} and gated and run_id = '{third['run_id']}' order by role")
    assert [tuple(row.values()) for row in found] == [
        ("baseline", -1, None, 30, 12),
        ("last_pass", -1, None, 20, 12),
    ]
    ids = first["run_id"], third["run_id"]
    texts = [project.cli("show", ids[1]), project.cli("compare", *ids, "--markdown", "out.md")]
    for text in [*texts, (project.folder / "out.md").read_text()]:
        assert "by the means of 30 old and 12 new items" in text and "worse" in text
        assert not re.search(OF_PAIRS, text)
    page = html.unescape((project.folder / third["report"]).read_text("utf-8"))
    assert "the means of 30 old and 12 new items" in page
    assert not re.search(OF_PAIRS, page) and "First question" not in page
    assert "dataset changed" not in project.cli("trend")


def test_a_paired_gate_and_compare_name_the_way_to_compare_such_runs(project):
    ids = (
        week(project, "First", [1] * 12, {})["run_id"],
        (second := week(project, "Second", [0] * 12, {}))["run_id"],
    )
    assert second["verdict"] == "inconclusive"
    assert any("`paired = false`" in line for line in second["explanation"])
    assert "add --unpaired" in project.cli("compare", *ids)
    assert project.cli("compare", *ids, "--unpaired", "--json")["rows"][0]["difference"] == -1
    assert kinds(week(project, "Third", [0] * 12)) == ["drop"]


@pytest.mark.parametrize(
    ("scores", "sections", "expected"),
    [
        ([1, None] * 15, {}, ["sidestepped"]),
        ([0], {}, ["large_drop"]),
        (
            [0] * 30,
            {"dimensions": {"quality": SCORE["quality"] | {"range": [0, 5]}}},
            ["drop"],
        ),
    ],
)
def test_the_other_rules_apply_without_pairs(project, scores, sections, expected):
    week(project, "First", [1] * 30)
    assert kinds(week(project, "Second", scores, **sections)) == expected


def test_a_baseline_whose_scores_mostly_failed_is_nothing_to_pass_against(project):
    project.cli("baseline", week(project, "First", [1, "unreadable", "unreadable"] * 4)["run_id"])
    assert kinds(week(project, "Second", [1] * 12)) == ["incomparable"]
