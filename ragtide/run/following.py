"""Checking a suite's questions against its folder, with what its earlier runs knew."""

from collections import defaultdict
from collections.abc import Iterable

from ragtide.datasets.documents.folder import Folder
from ragtide.history.store import Store
from ragtide.questions.checker import Checker
from ragtide.questions.corpus import Corpus
from ragtide.questions.memory import recall
from ragtide.questions.states import Checked, Question
from ragtide.records import Row
from ragtide.run.sources import match_sources

COLUMNS = ("item_id", "question", "reference", "evidence", "gold_ids")


def check_questions(store: Store, suite: str, folder: Folder, items: Iterable[Row]) -> list[Checked]:
    """Return the state of each item, of which `COLUMNS` are read."""
    questions = [
        Question(item["item_id"], item["question"], item["reference"], item["evidence"], item["gold_ids"])
        for item in items
    ]
    if not any(question.evidence or question.gold_ids for question in questions):
        return [Checked(question.id, {}) for question in questions]
    hashes, sources_of = folder.source_hashes(), defaultdict(list)
    for source, gold in match_sources(hashes, {gold for one in questions for gold in one.gold_ids}).items():
        sources_of[gold].append(source)
    corpus = Corpus(folder.read().documents)
    return Checker(corpus, hashes, sources_of, recall(store, suite, questions)).check(questions)


def state_row(checked: Checked) -> Row:
    """Return a question's row in the table `states`."""
    return {
        "item_id": checked.id,
        "state": checked.state,
        "moves": [{"old": old, "new": new} for old, new in checked.moves],
        "edits": [edit._asdict() for edit in checked.edits],
        "anchors": [anchor._asdict() for anchor in checked.anchors],
    }
