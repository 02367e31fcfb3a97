import pytest

from ragtide.questions.drafts import Draft, Question
from ragtide.questions.drawing import Draw
from ragtide.questions.kinds import DEFAULT_MIX, quotas
from ragtide.questions.screening import Asked
from ragtide.questions.wording import copied_share, copies, in_other_language, points_at_passage


@pytest.mark.parametrize(
    ("question", "points"),
    [
        ("What does the passage say about refunds?", True),
        ("Which fee is named in the document?", True),
        ("根據上文，運費是多少？", True),
        ("文中提到的城市是哪一個？", True),
        ("Who opposed the passage of the Act?", False),
        ("What is in the text message that confirms an order?", False),
        ("梵文中有幾個母音？", False),
        ("在日本文化裡茶代表什麼？", False),
    ],
)
def test_pointing_at_the_passage(question, points):
    assert points_at_passage(question) == points


def test_copying_in_english_and_chinese():
    assert copied_share("Who repairs broken kettles?", "A kettle is repaired free.") == 2 / 3
    evidence = "會員在收到商品後十四天內可以申請全額退款。"
    assert copies("会员在收到商品后几天内可以申请全额退款？", evidence)
    assert not copies("東西買了不想要，多久以內能把錢拿回來？", evidence)


def test_characters_of_both_scripts_are_no_fault():
    assert not in_other_language("皇后住在幾公里外？", "這座宮殿離首都很遠。")
    assert in_other_language("這座宮殿在哪裡？", "这座宫殿离首都很远。")
    assert in_other_language("Where is it?", "这座宫殿离首都很远。")


@pytest.mark.parametrize(
    ("old", "new", "is_new"),
    [
        (("金卡會員的年費是多少？", "三百元"), ("请问金卡会员年费是多少", "三百元"), False),
        (("金卡會員的年費是多少？", "三百元"), ("銀卡會員的年費是多少？", "八十元"), True),
        (("What does the gold plan cost?", ""), ("How much does the gold plan cost?", "30"), False),
        (("When was Acme founded?", "1990"), ("Where was Acme founded?", "Leeds"), True),
    ],
)
def test_near_duplicates(old, new, is_new):
    assert Asked([Question(*old)]).add(Draft(Draw("fact", ()), (Question(*new),))) == is_new


def test_quotas_add_up_in_whole_conversations():
    for count in range(1, 40):
        shares = quotas(count, DEFAULT_MIX)
        assert shares.total() == count and shares["follow_up"] % 2 == 0
