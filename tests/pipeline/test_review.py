import csv
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from support.samples import TONE, answered

from ragtide.errors import BadInput
from ragtide.history.store import Store
from ragtide.language import translation
from ragtide.metrics.stats.agreement import among_raters, leniency
from ragtide.metrics.stats.correction import corrected
from ragtide.review.queue import Queue


@pytest.mark.parametrize("design", ["plain", "weighted conversations", "nearly all pass"])
def test_the_corrected_interval_covers_the_truth_under_a_lenient_judge(design):
    rng, rate, covered, widths = (
        np.random.default_rng(0),
        0.88 if design == "nearly all pass" else 0.7,
        [],
        [],
    )
    cluster = np.arange(1000) // (4 if design == "weighted conversations" else 1)
    weights = 1.0 + 3 * (cluster % 2) * (design == "weighted conversations")
    for _ in range(1000):
        truth = np.where(rng.random(1000) < 0.5, rng.random(1000)[cluster], rng.random(1000)) < rate
        judge = truth | (rng.random(1000) < 0.1 / (1 - rate))
        people = np.where(rng.permutation(1000) < 100, truth, np.nan)
        found = corrected(judge.astype(float), people, np.ones(1000, bool), weights, cluster)
        covered.append(found["low"] <= rate <= found["high"])
        widths.append(found["high"] - found["low"])
    assert np.mean(covered) >= 0.93
    # Narrower than 100 labels alone, where the judge knows anything.
    assert design != "plain" or np.mean(widths) < 2 * 1.96 * np.sqrt(rate * (1 - rate) / 100)


def test_what_a_rule_scored_is_not_corrected():
    values, judged = np.array([1.0] * 60 + [0.0] * 40), np.arange(100) < 60
    people = np.where(judged, np.arange(100) % 2, np.nan)
    assert corrected(values, people, judged, np.ones(100), np.arange(100))["mean"] == pytest.approx(0.3)


def test_raters_agreement_is_krippendorffs_alpha():
    # The binary example of Krippendorff (2011), "Computing Krippendorff's Alpha-Reliability".
    votes = list(zip([0, 1, 0, 0, 0, 0, 0, 0, 1, 0], [1, 1, 1, 0, 0, 1, 0, 0, 0, 0], strict=True))
    assert among_raters([*votes, [1]]) == pytest.approx({"items": 10, "share": 0.6, "alpha": 0.095}, abs=1e-3)


def test_a_judge_leans_only_by_more_than_chance():
    def leans(votes, passed, conversations):
        return leniency([(votes, passed, name) for name in conversations], seed=0)["leans"]

    # One way five times has p = 2/32, and six times 2/64.
    assert leans([False], True, "abcde") is None
    assert leans([False], True, "abcdef") == "lenient"
    assert leans([True, True, False], False, "abcdef") == "strict"
    assert leans([False] * 9, True, "abc") is None
    assert leans([False], True, "aaaabbbb") is None
    assert leans([True, False], True, "abcdefgh") is None


def label_sheet(project, label, *options, rater="ana", status=0):
    """`label` takes an item's number."""
    (path := project.folder / "sheet.csv").unlink(missing_ok=True)
    project.cli("review", "--export", path, *options)
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = [row | {"label": label(int(row["item_id"][1:]))} for row in csv.DictReader(file)]
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write("Labels of the week\r\n")
        writer = csv.DictWriter(file, rows[0], delimiter=";")
        writer.writeheader()
        writer.writerows(reversed(rows))
    return project.cli("review", "--import", path, "--rater", rater, "--json", status=status)


def test_labels_complete_a_dimension_everywhere_and_rewrite_nothing(project):
    rows = answered(10)
    run = project.write(rows, ["tone", "fuzzy"], dimensions=TONE).run()
    committed = {path: path.read_bytes() for path in project.store.glob("v1/*/*")}
    label_sheet(project, lambda i: "禮貌" if i < 6 else " rude" if i < 8 else "")
    expected = {"mean": 0.75, "scored": 8, "pending": 2, "labels": {"Rude": 2, "禮貌": 6}}
    shown = project.cli("show", "--json")["metrics"]
    assert list(shown) == ["tone", "fuzzy"]
    assert expected.items() <= shown["tone"].items()
    assert shown["fuzzy"] == run["metrics"]["fuzzy"]
    assert project.sql("select mean from trends where metric = 'tone'") == [{"mean": 0.75}]
    assert project.cli("trend", "tone", "--json")[0]["mean"] == 0.75
    assert "<b>0.750</b>" in Path(project.cli("report", "--json")["report"]).read_text("utf-8")
    assert all(path.read_bytes() == content for path, content in committed.items())

    project.cli("compact")
    label_sheet(project, lambda i: "Rude" if i == 0 else "", rater="Bo")
    assert project.scores("tone")["q0"] == 0.5
    rows[1]["answer"], rows[2]["contexts"] = "Another answer.", ["Another passage."]
    project.write(rows, ["tone", "fuzzy"], dimensions=TONE).run()
    pending = {item for item, status in project.scores("tone", "status").items() if status == "pending"}
    assert pending == {"q1", "q2", "q8", "q9"}


def test_an_audit_corrects_a_lenient_judge_only_from_a_random_sample(project, server):
    rows, options = answered(120), ("--metric", "correctness")
    project.write(rows, ["correctness"], judge=server.section()).run()
    picked = label_sheet(project, lambda i: "incorrect" if i % 4 == 0 else "", *options)["metrics"][
        "correctness"
    ]
    assert picked["corrected"] is None
    assert not (picked["leniency"] or {}).get("leans")
    done = label_sheet(project, lambda i: "incorrect" if i % 4 == 0 else "Correct", *options, rater="ANA ")
    audit, wrong = done["metrics"]["correctness"], picked["labelled"]
    assert (done["saved"], done["unchanged"], audit["raters"]) == (100 - wrong, wrong, ["ana"])
    assert audit["agreement"]["share"] == pytest.approx(1 - wrong / 100)
    assert (audit["leniency"]["leans"], audit["leniency"]["judge_only"]) == ("lenient", wrong)
    assert audit["corrected"]["mean"] == pytest.approx(1 - wrong / 100)
    assert audit["corrected"]["low"] < 0.75 < audit["corrected"]["high"] < 0.9
    assert set(project.scores("correctness").values()) == {1}

    # The answers that a sync leaves alone are no random sample of the next run.
    for row in rows[::4]:
        row["answer"] = "Mended."
    project.write(rows, ["correctness"], judge=server.section()).run()
    later = project.cli("review", "--json")["metrics"]["correctness"]
    assert (later["labelled"], later["corrected"]) == (100 - wrong, None)


def test_a_workbook_hides_the_verdict_and_takes_a_label_per_passage(project, server):
    project.write(answered(2, contexts=["=1+1", "b"]), ["context_relevance"], judge=server.section()).run()
    project.cli("review", "--export", "a.xlsx", "--rater", "ana")
    book = openpyxl.load_workbook("a.xlsx")
    assert "Because" not in str(list(book.active.values))
    column = [cell.value for cell in book.active[1]].index("label") + 1
    book.active.cell(2, column, "relevant，Partly relevant")
    book.active.cell(3, column, "relevant")
    book.save("a.xlsx")
    assert "row 3: expected 2 labels" in project.cli("review", "--import", "a.xlsx", status=2)
    assert not project.sql("from labels")
    book.active.cell(3, column, "Cannot tell")
    book.save("a.xlsx")
    project.cli("review", "--import", "a.xlsx")
    assert {row["value"] for row in project.sql("from labels")} == {0.75, None}
    assert "--rater says Bo" in project.cli("review", "--import", "a.xlsx", "--rater", "Bo", status=2)
    assert "already exists" in project.cli("review", "--export", "a.xlsx", status=2)


def test_a_sheet_of_other_answers_or_with_an_unknown_label_is_refused(project):
    project.write(answered(1), ["tone"], dimensions=TONE).run()
    assert 'line 3: "ok" is not a label here' in label_sheet(project, lambda _: "ok", status=2)
    project.write(answered(1, answer="New."), ["tone"], dimensions=TONE).run()
    assert "has no such answer" in project.cli("review", "--import", "sheet.csv", status=2)


def test_raters_share_the_work_and_overlap_on_every_fifth_item(project):
    run = project.write(answered(10), ["tone"], dimensions=TONE).run()
    queue, seen = Queue(Store(project.store), run["run_id"], "tone"), []
    for _ in range(6):
        held = {rater: queue.next(rater, None)["item"]["subject"] for rater in "ab"}
        for rater, subject in held.items():
            queue.label(rater, subject, ["Rude"], "")
            seen.append(subject)
    assert sorted(map(seen.count, set(seen))) == [1] * 8 + [2] * 2


def test_the_queue_neither_replaces_a_label_nor_undoes_another_runs_or_raters(project):
    project.write(answered(2), ["tone"], dimensions=TONE)
    old, new = (Queue(Store(project.store), project.run()["run_id"], "tone") for _ in range(2))
    subject = old.next("ana", None)["item"]["subject"]
    for _ in range(2):
        old.label("ana", subject, ["Rude"], "")
    assert new.next("ana", None)["last"] is None
    for queue, rater in ((new, "ana"), (old, "Bo")):
        with pytest.raises(BadInput, match="no label in this run"):
            queue.undo(rater, subject)
    with pytest.raises(BadInput, match="already"):
        old.label("ana", subject, ["禮貌"], "")
    with pytest.raises(BadInput, match="already"):
        old.skip("ana", subject, "")
    assert project.sql("select label from labels") == [{"label": "Rude"}]
    assert len(list(project.store.glob("v1/labels/*"))) == 1


def test_a_rubric_is_shown_in_the_readers_language_and_stored_in_english(project, server, monkeypatch):
    run = project.write(answered(1), ["correctness"], judge=server.section()).run()
    queue = Queue(Store(project.store), run["run_id"], "correctness")
    english = queue.next("ana", None)["item"]
    words = {english["ask"]: "問", dict(english["labels"])["partly_correct"]: "意", "partly correct": "半對"}
    monkeypatch.setattr(translation, "catalogue", lambda _: words)
    item = queue.next("ana", None)["item"]
    assert (item["ask"], dict(item["labels"])["partly_correct"]) == ("問", "意")
    assert item["names"]["partly_correct"] == "半對 (partly correct)"
    queue.label("ana", item["subject"], ["partly_correct"], "")
    assert project.sql("select label from labels") == [{"label": "partly_correct"}]


def test_a_dimension_is_compared_only_once_the_changed_answers_are_labelled(project):
    rows = answered(10)
    old = project.write(rows, ["tone"], dimensions=TONE).run()["run_id"]
    label_sheet(project, lambda _: "禮貌")
    rows[0]["answer"] = "Go away."
    project.write(rows, ["tone"], dimensions=TONE).run()
    assert "only one of the runs" in project.cli("compare", old, "latest", "--json")["not_compared"]["tone"]
    assert project.cli("trend", "--json")[-1]["marks"] == ["dataset changed", "partly labelled"]
    label_sheet(project, lambda i: "" if i else "Rude")
    assert project.cli("compare", old, "latest", "--json")["rows"][0]["difference"] == -0.1
