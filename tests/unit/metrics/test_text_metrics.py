import unicodedata

import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from ragtide.metrics import text
from ragtide.metrics.registry import MetricContext, find_metric
from ragtide.records import Case

LEXICAL = [name for name in text.NAMES if name != "cosine"]
WORDS = [
    "The",
    "the",
    "cat",
    "cats",
    "sat,",
    "U.S.",
    "1,000",
    "3.5",
    "don't",
    "café",
    "6½",
    "well-known",
    "(a)",
]
english = st.lists(st.sampled_from(WORDS), min_size=1, max_size=30).map(" ".join)


def value(metric, answer, *references):
    return find_metric(metric, MetricContext()).score(Case("?", answer, references), {}).value


@given(english, english)
def test_english_scores_equal_the_libraries(answer, reference):
    rouge = RougeScorer(["rouge1", "rouge2", "rougeL"]).score(reference, answer)
    expected = {
        "rouge_1": rouge["rouge1"].fmeasure,
        "rouge_2": rouge["rouge2"].fmeasure,
        "rouge_l": rouge["rougeL"].fmeasure,
        "bleu": sacrebleu.sentence_bleu(answer, [reference]).score / 100,
        "chrf": sacrebleu.sentence_chrf(answer, [reference]).score / 100,
    }
    assert {name: value(name, answer, reference) for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("metric", LEXICAL)
@pytest.mark.parametrize(
    "same", ["Marie Curie", "臺北是首都", "会议在周三举行", "iPhone 15 售價", "Привет мир", "ありがとう"]
)
def test_identical_texts_score_exactly_one(metric, same):
    assert value(metric, same, same) == 1.0


@given(st.sampled_from(LEXICAL), st.text(), st.text().filter(str.strip))
def test_any_text_scores_within_bounds(metric, answer, reference):
    assert 0 <= value(metric, answer, reference) <= 1


def test_chinese_and_mixed_text_by_hand():
    # 2020 年 開 幕 against 2020 年 倒 閉
    assert value("rouge_1", "2020年開幕", "2020年倒閉") == 0.5
    assert value("rouge_2", "2020年開幕", "2020年倒閉") == pytest.approx(1 / 3)
    assert value("rouge_l", "用ＧＰＵ訓練", "訓練用 gpu") == 0.5
    expected = sacrebleu.sentence_bleu("会议在周四举行", ["会议在周三举行"], tokenize="zh").score / 100
    assert value("bleu", "会议在周四举行", "会议在周三举行") == pytest.approx(expected)


@pytest.mark.parametrize("metric", LEXICAL)
def test_any_one_reference_is_enough(metric):
    assert value(metric, "New York", "the big apple", "New York", "NYC") == 1.0


@pytest.mark.parametrize(
    ("answer", "reference", "expected"),
    [
        ("The Eiffel Tower.", "eiffel  tower", 1),
        ("七天。", "七天", 1),
        ("1,000", "1000", 1),
        ("U.S.", "US", 1),
        ("1.5", "15", 0),
        ("-5", "5", 0),
        ("a > b", "a < b", 0),
        ("x != 1", "x = 1", 0),
        ("C++", "C", 0),
        ("A", "The", 0),
        ("A+", "+", 0),
        ("**Paris** (France)", "Paris, France", 1),
        ("select a - b", "select a, b", 0),
        ("(1+2)*3", "1+2*3", 0),
        ("2**3", "23", 0),
        ("10²", "102", 0),
        ("", "a", 0),
        ("–8 °C", "8 °C", 0),
        ("气温为–8℃", "气温为－8°C", 1),
        ("-$30", "$30", 0),
        ("1990–1995", "1990-1995", 1),
        ("5%–10%", "5%, 10%", 1),
        ("2,048.00", "2048", 1),
        ("€7.50 or 2.50%", "€7.5 or 2.5%", 1),
        ("Python 3.10", "Python 3.1", 0),
        ("1.2.0", "1.2", 0),
        ("10.05", "105", 0),
        ("100", "1", 0),
    ],
)
def test_exact_match_ignores_form_but_not_meaning(answer, reference, expected):
    assert value("exact_match", answer, reference) == expected


def test_the_other_text_metrics_by_hand():
    assert value("token_f1", "the red car", "red bus stop") == pytest.approx(0.4)
    assert value("fuzzy", "Kitten", "sitting") == pytest.approx(4 / 7)
    # scikit-learn's TfidfVectorizer, fitted on these two, gives the same.
    assert value("tfidf_cosine", "red car", "red bus") == pytest.approx(0.336097, abs=1e-6)


@pytest.mark.parametrize("metric", [name for name in LEXICAL if name not in ("bleu", "chrf")])
@pytest.mark.parametrize(
    ("answer", "reference"),
    [
        ("ﾃﾞｰﾀ ﾍﾞｰｽ", "データ ベース"),
        ("\u2f24\u2f2d", "大山"),
        (unicodedata.normalize("NFD", "부산 광역시"), "부산 광역시"),
        (unicodedata.normalize("NFD", "crème brûlée"), "crème brûlée"),
        ("\ufb01rst \ufb02oor", "first floor"),
        ("re\u200bfund poli\u00adcy", "refund policy"),
    ],
)
def test_other_shapes_of_the_same_characters_are_equal(metric, answer, reference):
    assert value(metric, answer, reference) == pytest.approx(1)


@pytest.mark.parametrize("metric", LEXICAL)
def test_an_invisible_answer_scores_zero(metric):
    assert value(metric, "\u200b", "Paris") == 0
