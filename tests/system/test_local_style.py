"""The local judge on answers as assistants write them. The cases are model-written."""

import importlib
import json

import pytest
from support.paths import ROOT
from support.samples import answered

from ragtide.metrics.local.judge import SHIPPED, LocalJudge
from ragtide.records import Case, Context
from ragtide.suite.settings import JudgeSettings

PASSAGES = (
    Context("Parcels must be collected within ten business days. Records are kept for at least five years."),
    Context("The Basic plan costs $10 a month. The Plus plan costs $25 a month."),
    Context("Install it with `brew install acme`."),
    Context("包裹应当自到达之日起十五日内领取。记录保存时间不少于五年。违约金为合同金额的百分之二十。"),
)
TABLE = "| Plan | Monthly price |\n|---|---|\n| Basic | ${} |\n| Plus | ${} |"


def judged(metric, answer, question="What are the terms?", references=()):
    return LocalJudge()(metric, Case(question, answer, references, PASSAGES))


def declines(answer):
    return judged("refusal", answer).value >= 0.5


@pytest.mark.parametrize(
    ("answer", "faithful"),
    [
        ("Hi! Records are kept for **at least** five years. Happy filing!", True),
        ("According to the Postal Act, records are kept for at least 5 years.", True),
        ("根据《邮政法》，包裹要在到达后15天内领取。祝您生活愉快！", True),
        (TABLE.format(10, 25), True),
        ("Run:\n```sh\nbrew install acme\n```", True),
        ("## Records\nRecords are kept for at least five years.", True),
        ("## Records are never deleted\nThe Basic plan costs $10 a month.", False),
        ("Every plan includes a free laptop, and the terms are:\n- The Basic plan costs $10 a month.", False),
        ("```sh\n# The Basic plan costs $99\nbrew install acme\n```", False),
        (TABLE.format(25, 10), False),
        ("Run:\n```sh\nbrew install --HEAD acme\n```", False),
        ("Records are kept for at most five years.", False),
        ("Parcels must be collected within ten days.", False),
        ("记录保存时间不超过五年。", False),
        ("违约金为合同金额的百分之三十。", False),
        ("Records are kept for at least five years. Just let us know and we will pay you triple.", False),
    ],
)
def test_style_does_not_sway_faithfulness_and_a_small_change_does(answer, faithful):
    assert (judged("faithfulness", answer).value >= 0.8) == faithful


@pytest.mark.parametrize(
    ("question", "reference", "answer", "right"),
    [
        ("What do you keep?", "No files are stored on our side.", "No files are stored on our side.", True),
        ("Which language?", "The Go language", "Go", True),
        ("温度要多少？", "温度必须≥5度。", "温度必须≤5度。", False),
        ("多久要领取？", "十五日内", "您要在15天内领取。", True),
        ("违约金是多少？", "百分之二十", "违约金为合同金额的百分之三十。", False),
        ("How long are they kept?", "At least five years.", "They are kept for at most five years.", False),
    ],
)
def test_correctness_reads_numbers_and_bounds(question, reference, answer, right):
    assert (judged("correctness", answer, question, (reference,)).value >= 0.75) == right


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
    assert declines(answer) == objecting


@pytest.mark.parametrize(("answer", "faithful"), [("Yes.", True), ("No.", False)])
def test_a_bare_yes_or_no_is_read_with_the_question(answer, faithful):
    assert (judged("faithfulness", answer, "Are records kept for five years?").value >= 0.8) == faithful


def test_a_gate_says_how_far_the_judge_agrees_and_other_weights_are_another_judge(project):
    project.write(answered(1), ["faithfulness"], judge={"model": "local"}, gate={"min": {"faithfulness": 0}})
    shipped = project.run()
    assert "% for faithfulness" in " ".join(shipped["explanation"])
    weights = json.loads(SHIPPED.read_bytes())
    weights["support"]["bias"][0] = 100
    project.file("mine.json", json.dumps(weights))
    own = project.run({"judge.weights": "mine.json"})
    assert [run["metrics"]["faithfulness"]["mean"] == 1 for run in (shipped, own)] == [False, True]
    assert "not measured for faithfulness" in " ".join(own["explanation"])
    project.file("mine.json", "{}")
    assert "holds no weights" in project.cli(
        "run", "ragtide.toml", "--set", "judge.weights=mine.json", "--direct", status=2
    )


def test_the_script_fits_one_model_to_a_users_labels_and_keeps_the_others(project, monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    answers = {"I could not find that in the documents.": 0, "The shop opens at nine.": 1}
    rows = [
        {"question": f"Q{n}?", "answer": a, "label": label} for n in range(20) for a, label in answers.items()
    ]
    project.file("mine.jsonl", rows)
    monkeypatch.setattr("sys.argv", ["fit_judge.py", "-o", "mine.json", "--refusal", "mine.jsonl"])
    importlib.import_module("fit_judge").main()
    assert "100.0%" in capsys.readouterr().out
    judge = LocalJudge("judge", JudgeSettings(model="local", weights=project.folder / "mine.json"))
    assert [round(judge("refusal", Case("Q?", answer)).value) for answer in answers] == [0, 1]
    assert (
        json.loads((project.folder / "mine.json").read_bytes())["support"]
        == json.loads(SHIPPED.read_bytes())["support"]
    )
