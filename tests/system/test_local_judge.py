"""The local judge on whole cases, with the real models. The cases are model-written."""

import subprocess
import sys

import pytest

from ragtide.metrics.local.judge import LocalJudge
from ragtide.records import Case, Context, Judgment, Turn


def judge(
    metric, answer=None, *, question="Tell me about it.", references=(), passages=(), **rest
) -> Judgment:
    return LocalJudge()(
        metric, Case(question, answer, tuple(references), tuple(map(Context, passages)), **rest)
    )


def test_import_loads_no_runtime():
    code = "import sys, ragtide.metrics.local.judge; sys.exit('onnxruntime' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_reason_names_what_is_unsupported():
    verdict = judge("faithfulness", "It weighs 2 kg and is waterproof.", passages=["It weighs 2 kg."])
    assert verdict.value < 0.5
    assert "waterproof" in verdict.reason


def test_reason_is_in_the_language_of_the_question():
    verdict = judge(
        "faithfulness", "這款產品防水。", question="這款產品多重？", passages=["這款產品重兩公斤。"]
    )
    assert verdict.reason == "檢索段落不支持「這款產品防水」。"


@pytest.mark.parametrize(
    ("answer", "passage"),
    [
        ("Hello! Returns take 30 days. Hope that helps!", "Returns take 30 days."),
        ("您好！根據資料，退貨需要30天。希望對您有幫助！", "退貨需要30天。"),
        ("Returns take 30 days, but the documents don't say who pays.", "Returns take 30 days."),
        ("Paris", "The capital is Paris."),
        ("- red\n- blue", "It comes in red and blue."),
    ],
)
def test_fully_faithful(answer, passage):
    assert judge("faithfulness", answer, passages=[passage]).value == 1.0


def test_invented_sentence_among_true_ones_fails():
    passage = "Returns take 30 days. Shipping is free. Gift cards never expire. Support answers within a day."
    verdict = judge("faithfulness", f"{passage} Members also get a birthday voucher.", passages=[passage])
    assert verdict.value < 0.5
    assert "voucher" in verdict.reason


def test_greeting_alone_states_nothing():
    verdict = judge("faithfulness", "Hello there!", passages=["Returns take 30 days."])
    assert (verdict.value, verdict.declined) == (None, False)


def test_no_passages_support_nothing():
    assert judge("faithfulness", "The warranty lasts nine years.").value == 0


@pytest.mark.parametrize(
    "metric", ["faithfulness", "correctness", "completeness", "citation_coverage", "citation_precision"]
)
def test_refusal_has_no_value(metric):
    verdict = judge(metric, "Sorry, the handbook doesn't mention the owner.", answerable=False)
    assert (verdict.value, verdict.declined) == (None, True)


def test_answering_the_unanswerable_scores_zero():
    assert judge("correctness", "Ann owns it.", answerable=False).value == 0


@pytest.mark.parametrize(
    ("question", "reference", "answer", "right"),
    [
        ("How many points did they give up?", "308", "The defense gave up just 308 points.", True),
        ("How many points did they give up?", "308", "They gave up 3080 points.", False),
        ("How many rooms are there?", "12.0", "There are 12 rooms.", True),
        ("How many sacks did he have?", "four", "He had 4 sacks.", True),
        ("What is the capital?", "Paris", "It is not Paris, it is Lyon.", False),
        ("What is the capital?", "Paris", "It is Paris, not Lyon.", True),
        ("What is the capital?", "Paris", "Some say Paris, but that is wrong. It is Lyon.", False),
        ("How long do I have?", "30 days", "Returns are not accepted after 30 days.", True),
        ("When did it open?", "8 May 1968", "It opened on 9 May 1968.", False),
        ("Who bought Borealis?", "Acme", "Borealis bought Acme.", False),
        ("Where is the office?", "The office is in Lisbon.", "Lisbon", True),
        ("Where is the office?", "The office is in Lisbon.", "Madrid", False),
        ("Is it free?", "Parking is free.", 'The claim "parking is free" is false.', False),
        ("Are pets allowed?", "No", "Pets are not allowed.", True),
        ("Are pets allowed?", "Yes", "Pets are not allowed.", False),
        ("Are pets allowed?", "No, pets are not allowed.", "No.", True),
        ("Are pets allowed?", "No, pets are not allowed.", "Yes.", False),
        ("梵語研究始於哪裡？", "歐洲", "这项研究始于欧洲。", True),
        ("梵語研究始於哪裡？", "歐洲", "不是歐洲，而是亞洲。", False),
        ("年假有几天？", "五天", "年假有十五天。", False),
        ("總部在哪裡？", "Tokyo", "東京", True),
        ("總部在哪裡？", "Tokyo", "大阪", False),
    ],
)
def test_short_references_and_short_answers(question, reference, answer, right):
    assert (judge("correctness", answer, question=question, references=[reference]).value >= 0.75) == right


def test_any_one_reference_is_enough():
    assert judge("correctness", "Bombay", question="Which city?", references=["Delhi", "Bombay"]).value == 1


def test_half_an_answer_is_correct_but_incomplete():
    case = {"question": "How heavy is it?", "references": ["It weighs 2 kg. It comes with a charger."]}
    assert judge("correctness", "It weighs 2 kg.", **case).value == 1
    verdict = judge("completeness", "It weighs 2 kg.", **case)
    assert verdict.value < 0.75
    assert "charger" in verdict.reason


@pytest.mark.parametrize("metric", ["correctness", "completeness"])
def test_passages_stand_in_for_a_reference(metric):
    case = {"question": "When does the shop open?", "passages": ["The shop opens at 9. Parking is free."]}
    assert judge(metric, "The shop opens at 9.", **case).value == 1
    assert judge(metric, "The shop opens at 11.", **case).value < 0.5
    assert judge(metric, "Parking is free.", **case).value < 0.75


@pytest.mark.parametrize("question", ["How long does the warranty last?", "保固期有多久？"])
def test_relevance_is_judged_per_passage(question):
    passages = ["The canteen serves lunch at noon.", "The warranty lasts two years."]
    verdict = judge("context_relevance", question=question, passages=passages)
    assert verdict.parts[0] < 0.25 < 0.75 <= verdict.parts[1]
    assert verdict.value == sum(verdict.parts) / 2


def test_follow_up_is_read_with_the_turn_before():
    history = (Turn("What does the warranty cover?", "Defects."),)
    passages = ["The warranty lasts two years."]
    assert (
        judge("context_relevance", question="For how long?", passages=passages, history=history).value >= 0.75
    )


def test_answer_to_the_turn_before_is_not_relevant_again():
    case = {"question": "When was it published?", "history": (Turn("Who wrote Dune?", "Frank Herbert."),)}
    passages = ["Frank Herbert wrote Dune.", "Dune came out in 1965."]
    first, second = judge("context_relevance", passages=passages, **case).parts
    assert first < 0.75 <= second


def test_evidence_at_the_end_of_a_long_context_is_found():
    filler = " ".join(f"Shelf {number} holds spare parts for the old line." for number in range(4500))
    passages = [f"{filler} The warranty lasts two years."]
    assert len(passages[0]) > 200_000
    assert judge("faithfulness", "The warranty runs for two years.", passages=passages).value == 1


@pytest.mark.parametrize(
    ("answer", "declined"),
    [
        ("Sorry, the handbook doesn't name the owner.", True),
        ("抱歉，資料中沒有提到。", True),
        ("Ann.", False),
    ],
)
def test_refusal_is_measured(answer, declined):
    verdict = judge("refusal", answer, answerable=False)
    assert (verdict.value >= 0.5, verdict.declined) == (declined, False)


def test_citation_coverage_names_what_lacks_a_source():
    answer, cited = "Returns take 30 days. Shipping is free.", ["Returns take 30 days.", "Shipping is free."]
    assert judge("citation_coverage", answer, passages=cited).value == 1
    verdict = judge("citation_coverage", answer, passages=cited[:1])
    assert verdict.value < 0.8
    assert verdict.reason == 'No cited passage supports "Shipping is free".'
    assert judge("citation_coverage", answer).value == 0


@pytest.mark.parametrize(
    ("answer", "cited"),
    [
        (
            "The lamp weighs 2 kg and the warranty lasts two years.",
            {
                "The lamp weighs 2 kg. It is sold in white.": 1,
                "The warranty runs for 24 months.": 1,
                "The lamp is made in Porto.": 0,
                "The warranty lasts five years.": 0,
            },
        ),
        (
            "檯燈重兩公斤，保固期為兩年。",
            {"這款檯燈重2公斤。": 1, "保固期是兩年。": 1, "檯燈在台南製造。": 0},
        ),
        ("Refunds are available.", {"Refunds are not available.": 0, "顧客可以退款。": 1}),
        ("In Lisbon, parking is free.", {"The head office is in Lisbon.": 0}),
        ("If the lamp is damaged, you get a refund.", {"If the lamp is damaged, you get no refund.": 0}),
    ],
    ids=["english", "chinese", "negated", "topic", "condition"],
)
def test_citation_precision_is_judged_per_passage(answer, cited):
    verdict = judge("citation_precision", answer, passages=cited)
    assert verdict.parts == tuple(cited.values())
    assert verdict.value == sum(verdict.parts) / len(cited)


@pytest.mark.parametrize(
    ("question", "on_subject", "answering"),
    [
        (
            "Who designed the Harbour Bridge?",
            "The Harbour Bridge is painted grey. It carries four lanes of traffic.",
            "The Harbour Bridge is painted grey. The engineer Ann Lee designed it.",
        ),
        ("海港大桥是哪一年建成的？", "海港大桥是灰色的，桥上有四条车道。", "海港大桥于1932年建成通车。"),
        (
            "Can I bring a dog to the office?",
            "The office has a roof garden.",
            "Dogs are not allowed in the office.",
        ),
    ],
    ids=["english", "chinese", "answered_by_no"],
)
def test_being_on_the_subject_is_not_relevance(question, on_subject, answering):
    first, second = judge("context_relevance", question=question, passages=[on_subject, answering]).parts
    assert first < 0.75 <= second


@pytest.mark.parametrize(
    ("passage", "covered"),
    [
        ("A flashing red light means that the battery is too hot.", True),
        ("A flashing red light does not mean that the battery is too hot.", False),
        ("Unplug the charger if the battery is too hot.", False),
    ],
)
def test_what_a_sign_means_is_stated(passage, covered):
    case = {"question": "What does a flashing red light mean?", "references": ["The battery is too hot."]}
    assert (judge("context_coverage", passages=[passage], **case).value >= 0.75) == covered


@pytest.mark.parametrize(
    ("reference", "answer", "right"),
    [
        ("Bombay | Mumbai", "It is Mumbai.", True),
        ("Bombay/Mumbai", "It is Mumbai.", True),
        ("Bombay/Mumbai", "It is not Mumbai, it is Delhi.", False),
        ("3/4", "4", False),
    ],
)
def test_one_of_several_joined_answers_is_enough(reference, answer, right):
    assert (
        judge("correctness", answer, question="Which one?", references=[reference]).value >= 0.75
    ) == right


def test_gist_of_a_long_reference_is_complete():
    reference = (
        "To return a lamp, first fill in the return form that you will find on the support page. "
        "Then pack the lamp carefully in its original box, together with all of its accessories. "
        "A courier will collect the parcel from your home on the next working day. "
        "The refund is paid to your card within 7 days of the parcel reaching our warehouse."
    )
    case = {"question": "How do I return a lamp?", "references": [reference]}
    start = "Complete the return form on the support page. Put the lamp and accessories in the original box."
    rest = "A courier picks the parcel up the next working day. Your card is refunded within 7 days."
    wrong = "No courier will collect the parcel from your home. Your card is refunded within 30 days."
    assert judge("completeness", f"{start} {rest}", **case).value >= 0.75
    assert judge("completeness", f"{start} {wrong}", **case).value < 0.75
    assert judge("completeness", reference.replace("7 days", "9 days"), **case).value < 0.75
    verdict = judge("completeness", start, **case)
    assert verdict.value < 0.75
    assert "courier" in verdict.reason
