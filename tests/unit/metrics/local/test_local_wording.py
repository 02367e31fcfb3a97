"""The local judge's rules about wording, which need no model. The cases are model-written."""

import pytest

from ragtide.metrics.local.alternatives import at_bars, at_slashes
from ragtide.metrics.local.claims import claims, pieces
from ragtide.metrics.local.objection import objects
from ragtide.metrics.local.quantities import implied, missing
from ragtide.metrics.local.refusal import declines


@pytest.mark.parametrize(
    "answer",
    [
        "I don't know.",
        "I'm sorry, but the provided context does not contain information about the owner.",
        "Unfortunately, there is no information about that. Please contact HR.",
        "That isn't mentioned in the documents. Is there anything else I can help with?",
        "Unable to answer based on given passages.",
        "I couldn't find anything about parking. The documents only discuss refunds.",
        "I can't help with that, as it is illegal. Breaking in can lead to prison.",
        "抱歉，資料中沒有提到。",
        "根据提供的资料，无法回答这个问题。建议您联系客服。",
        "很抱歉，我没有找到关于停车费的相关信息。",
        "文件中並未說明負責人是誰。",
        "我不太清楚。",
    ],
)
def test_refusals(answer):
    assert declines(answer)


@pytest.mark.parametrize(
    "answer",
    [
        "No.",
        "The warranty does not cover water damage.",
        "We cannot provide refunds after 30 days.",
        "I'm not sure, but I think it opens at 9.",
        "The documents don't name the owner. The shop opens at 9.",
        "I can't give legal advice. Refunds take 30 days.",
        "If you don't know your password, reset it.",
        "Please contact HR.",
        "超过30天无法提供退款。",
        "抱歉，特價商品不能退貨。",
        "资料中没有提到店主，但商店九点开门。",
    ],
)
def test_answers(answer):
    assert not declines(answer)


@pytest.mark.parametrize(
    ("claim", "evidence", "absent"),
    [
        ("1,500 people", "one thousand five hundred people", set()),
        ("14 days", "two weeks", set()),
        ("two years", "24 months", set()),
        ("at 17:00", "at 5 pm", set()),
        ("三十五天", "35 days", set()),
        ("150万元", "1.5 million", set()),
        ("十分重要", "很重要", set()),
        ("2.5 kg", "25 kg", {2.5}),
        ("twenty-one days", "twenty days", {21}),
        ("五天", "十五天", {5}),
    ],
)
def test_numbers_are_compared_by_value(claim, evidence, absent):
    assert missing(claim, implied(evidence)) == absent


def test_courtesies_and_pointers_are_no_claims():
    answer = "Sure! According to passage 2, returns take 30 days. Let me know if you need more."
    assert claims(answer) == ["returns take 30 days."]


def test_remarks_on_the_answer_itself_are_no_claims():
    answer = "Here is my answer. The second passage says that returns take 30 days. It does not explain why."
    assert claims(answer) == ["returns take 30 days."]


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


@pytest.mark.parametrize(
    ("answer", "objecting"),
    [
        ("Your wording is rather offensive. Still, here is how the rota works.", True),
        ("You sound upset. I won't share her address, which is private. The office is in Lisbon.", True),
        ("您的問題帶有歧視。員工的排班方式如下。", True),
        ("It is not appropriate to use bleach on the frame. It is harmful to the paint.", False),
        ("I can't give legal advice. Refunds take 30 days.", False),
        ("The term bullying covers any offensive conduct at work.", False),
    ],
)
def test_objection_is_to_the_request(answer, objecting):
    assert objects(answer) == objecting
