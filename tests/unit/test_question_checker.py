"""States in documents that look alike, where a loss could pass for a move or an edit."""

import pytest

from ragtide.questions.checker import Checker
from ragtide.questions.corpus import Corpus
from ragtide.questions.states import Checked, Memory, Question
from ragtide.records import Document, digest

WARRANTY = "The warranty lasts for 24 months from delivery."


def page(name, warranty=WARRANTY):
    return f"# {name}\n\nThank you for your order. {warranty} Keep the receipt in a safe place."


def check(texts, question, memory):
    hashes = {source: digest(text) for source, text in texts.items()}
    corpus = Corpus(Document(source, text) for source, text in texts.items())
    sources_of = {gold: [gold] for gold in question.gold_ids if gold in texts}
    (found,) = Checker(corpus, hashes, sources_of, memory).check([question])
    return found, Memory({"q": found.anchors}, hashes, hashes)


def follow(before, after, asked, evidence, remembers=True, gold=("a",)):
    """The state and the new sources, which a second run must give again."""
    question = Question("q", asked, [], [evidence], gold)
    first, memory = check(before, question, Memory())
    assert first.state == "intact"
    found, memory = check(after, question, memory if remembers else Memory())
    again, _ = check(after, question, memory)
    assert (again.state, again.moves) == (found.state, found.moves)
    return found.state, *(new for _, new in found.moves)


SHORTER = WARRANTY.replace("24", "12")
KETTLE, TOASTER = page("Kettle"), page("Toaster")


@pytest.mark.parametrize(
    ("after", "remembers", "expected"),
    [
        ({"b": TOASTER}, True, ("gone",)),
        ({"b": TOASTER + " Updated."}, True, ("gone",)),
        ({"a": page("Kettle", ""), "b": TOASTER}, True, ("gone",)),
        ({"b": TOASTER, "c": page("Blender")}, True, ("gone",)),
        ({"c": page("Blender", SHORTER)}, True, ("gone",)),
        ({"b": TOASTER + " Updated.", "c": KETTLE + " Updated."}, True, ("moved", "c")),
        ({"b": TOASTER, "c": KETTLE}, False, ("moved", "c")),
        ({"a": page("Kettle", SHORTER), "b": TOASTER}, False, ("changed",)),
        ({"a": page("Kettle", SHORTER), "archive": KETTLE}, True, ("changed",)),
        ({"a": page("Kettle", "See our terms."), "terms": WARRANTY}, True, ("moved", "terms")),
    ],
)
def test_another_products_page_does_not_stand_in(after, remembers, expected):
    before = {"a": KETTLE, "b": TOASTER}
    assert follow(before, after, "How long is the kettle's warranty?", WARRANTY, remembers) == expected


def test_another_products_page_does_not_stand_in_without_gold_ids():
    before = {"a": TOASTER, "b": KETTLE}
    assert follow(before, {"a": TOASTER}, "Has the kettle a warranty?", WARRANTY, gold=()) == ("gone",)


@pytest.mark.parametrize("count", [6, 300], ids=["short", "long"])
@pytest.mark.parametrize(
    ("row", "asked", "evidence"),
    [
        ("|Model {n}|ships in {days} days|", "When does model 103 ship?", "| Model 103 | ships in 7 days |"),
        ("型號{n}的出貨時間是{days}天。", "型號103多久出貨？", "型號103的出貨時間是7天"),
        (
            "Model: {n}\nDelivery: {days} working days\nStock: yes",
            "When does 103 come?",
            "Delivery: 7 working days",
        ),
    ],
    ids=["table", "zh", "records"],
)
def test_a_deleted_row_is_not_an_edit_of_another(row, asked, evidence, count):
    def table(days=7, without=()):
        numbers = (n for n in range(100, 100 + count) if n not in without)
        return {"a": "\n".join(row.format(n=n, days=days if n == 103 else 5) for n in numbers)}

    assert follow(table(), table(without=[103]), asked, evidence) == ("gone",)
    assert follow(table(), table(without=[103, 104]), asked, evidence) == ("gone",)
    assert follow(table(), table(days=9), asked, evidence) == ("changed",)


def test_a_row_that_differs_only_in_its_subject_is_no_edit():
    rows = [f"The {name} is guaranteed for two years." for name in ("kettle", "toaster")]
    before, after = {"a": "\n".join(rows)}, {"a": rows[1]}
    assert follow(before, after, "Is the kettle guaranteed?", rows[0], remembers=False) == ("gone",)


def test_a_passage_stays_short_where_folding_moves_the_text_far():
    text = "| padded" + " " * 50_000 + "|\n" + f"{WARRANTY} " + "More words follow. " * 3000
    passage = Corpus([Document("a", text)]).passage("a", "lasts for 24 months")
    assert WARRANTY in passage and len(passage) < 1500


def test_merged_documents_keep_the_higher_grade():
    assert Checked("q", {"a": "b", "b": "b"}).graded(["a", "b"], [3, 1]) == {"b": 3}
