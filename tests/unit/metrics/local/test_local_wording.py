"""The local judge's rules about wording, which need no model. The cases are model-written."""

import pytest

from ragtide.metrics.local.alternatives import at_bars, at_slashes
from ragtide.metrics.local.quantities import mentions, number_features
from ragtide.metrics.local.statements import Statement, pieces, statements


@pytest.mark.parametrize(
    ("claim", "evidence", "finding"),
    [
        ("1,500 people", "one thousand five hundred people", "number_confirmed"),
        ("14 days", "two weeks", "number_confirmed"),
        ("two years", "24 months", "number_confirmed"),
        ("at 17:00", "at 5 pm", "number_confirmed"),
        ("三十五天", "35 days", "number_confirmed"),
        ("150万元", "1.5 million", "number_confirmed"),
        ("14天内", "十四日内", "number_confirmed"),
        ("on 2020-04-06", "on 6 April 2020", "number_confirmed"),
        ("at most 5 kg", "no more than 5000 g", "number_confirmed"),
        ("十分重要", "很重要", None),
        ("2.5 kg", "25 kg", "number_absent"),
        ("twenty-one days", "twenty days", "number_absent"),
        ("五天", "十五天", "number_absent"),
        ("百分之六十", "百分之七十", "number_absent"),
        ("on 2020-06-04", "on 6 April 2020", "number_absent"),
        ("5 days", "five business days", "unit_differs"),
        ("at most 5 years", "at least five years", "bound_differs"),
        ("不超过五年", "不少于五年", "bound_differs"),
        ("Gold costs $20", "Gold costs $30 and Silver costs $20", "number_of_another"),
    ],
)
def test_numbers_are_compared_by_value_unit_and_bound(claim, evidence, finding):
    found = number_features(mentions(Statement(claim)), mentions(Statement(evidence), True), set())
    assert [name for name, value in found.items() if value] == ([finding] if finding else [])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Keep it **dry** and _cool_. See [the guide](a.md).", ["Keep it dry and cool.", "See the guide."]),
        ("**期限：**七天", ["期限：七天"]),
        ("Bring:\n- a pen\n- ID", ["Bring:", "Bring: a pen", "Bring: ID"]),
        ("| Size | Price |\n|---|---|\n| S | $5 |", ["Size: S, Price: $5"]),
        ("```sh\nmake all\n\nmake test\n```", ["make all", "make test"]),
        ("12.", ["12."]),
        ("    Indented text. <b>Tags</b> stay.", ["Indented text.", "<b>Tags</b> stay."]),
    ],
)
def test_markdown_becomes_statements(text, expected):
    assert [one.with_lead for one in statements(text)] == expected


@pytest.mark.parametrize("text", ["word " * 1000, "字" * 1000], ids=["english", "chinese"])
def test_endless_sentence_is_divided_without_loss(text):
    parts = pieces(text)
    assert max(len(part.encode()) for part in parts) <= 400
    assert "".join(parts).replace(" ", "") == text.replace(" ", "")


@pytest.mark.parametrize(
    ("reference", "accepted"),
    [
        ("Bombay/Mumbai", ["Bombay", "Mumbai"]),
        ("1902/3 June 1902/1903", ["1902", "3 June 1902", "1903"]),
        ("台北/臺北市", ["台北", "臺北市"]),
        ("90 km/h/56 mph", ["90 km/h", "56 mph"]),
    ],
)
def test_slash_separates_short_answers(reference, accepted):
    assert at_slashes(reference) == accepted


@pytest.mark.parametrize(
    "reference",
    [
        *(
            "24/7",
            "25 km/h",
            "AC/DC",
            "1/2 cup",
            "12/03/2024",
            "2024/03/12",
            "the 2019/20 season",
            "N/A",
            "/",
        ),
        *("$5/month", "30元/月", "TCP/IP", "the on/off switch", "https://example.org/help", "/etc/hosts"),
        *("Bring a passport/licence to the desk.", "請攜帶護照/駕照。", "2024/03/12 Tuesday", "9.8 m/s^2"),
    ],
)
def test_slash_inside_one_answer_is_kept(reference):
    assert at_slashes(reference) == [reference]


def test_bar_separates_answers_but_not_cells():
    assert at_bars("Bombay | Mumbai") == ["Bombay", "Mumbai"]
    assert at_bars("size | price\nS | 5") == ["size | price\nS | 5"]
