"""How well, and how fast, questions are followed through changes to a corpus.

    python benchmarks/question_states.py FOLDER

The folder holds `corpus.jsonl` and `questions.jsonl`, with one gold id and a verbatim reference for each
question. One question is taken from each document, and the corpus is filled up to 5,000 documents.
"""

import json
import random
import sys
import time
from collections import Counter
from pathlib import Path

from ragtide.language.sentences import sentences
from ragtide.questions.checker import Checker
from ragtide.questions.corpus import Corpus
from ragtide.questions.states import Memory, Question
from ragtide.records import Document, digest

EXPECTED = {
    "nothing": "intact",
    "rename": "moved",
    "move the sentence": "moved",
    "edit the answer": "changed",
    "rename and edit": "changed",
    "delete the sentence": "gone",
    "delete the document": "gone",
}


def check(texts: dict[str, str], questions: list[Question], memory: Memory):
    hashes = {source: digest(text) for source, text in texts.items()}
    sources_of = {gold: [gold] for one in questions for gold in one.gold_ids if gold in texts}
    start = time.process_time()
    corpus = Corpus(Document(source, text) for source, text in texts.items())
    found = Checker(corpus, hashes, sources_of, memory).check(questions)
    return found, hashes, time.process_time() - start


def changed(texts: dict[str, str], rows: list[dict], rng: random.Random) -> tuple[dict[str, str], list[str]]:
    texts, changes = dict(texts), [rng.choice(list(EXPECTED)) for _ in rows]
    for number, (row, change) in enumerate(zip(rows, changes, strict=True)):
        source = row["gold_ids"][0]
        text = texts.pop(source)
        if "edit" in change:
            text = text.replace(row["reference"], rng.choice(rows)["reference"][::-1])
        if "sentence" in change:
            text = text.replace(row["evidence"], "")
        if change == "move the sentence":
            texts[f"filler-{number}"] += f"\n{row['evidence']}"
        if change != "delete the document":
            texts[f"new-{source}" if "rename" in change else source] = text
    return texts, changes


def main(folder: Path) -> None:
    corpus, asked = (
        list(map(json.loads, (folder / f"{name}.jsonl").read_text("utf-8").splitlines()))
        for name in ("corpus", "questions")
    )
    texts, by_source, rng = {row["id"]: row["text"] for row in corpus}, {}, random.Random(0)
    for row in asked:
        text = texts[row["gold_ids"][0]]
        holding = [one for one in sentences(text) if row["reference"] in one and one in text]
        if len(holding) == 1:
            by_source.setdefault(row["gold_ids"][0], row | {"evidence": holding[0]})
    rows, originals = list(by_source.values()), list(texts.values())
    # Reversed texts are of a natural size and alphabet, and hold no quote.
    texts |= {f"filler-{n}": rng.choice(originals)[::-1] for n in range(5000 - len(texts))}
    after, changes = changed(texts, rows, rng)
    for has_evidence, remembers in ((True, True), (True, False), (False, True)):
        questions = [
            Question(r["id"], r["question"], [r["reference"]], [r["evidence"]] * has_evidence, r["gold_ids"])
            for r in rows
        ]
        first, hashes, unchanged = check(texts, questions, Memory())
        memory = Memory({one.id: one.anchors for one in first}, hashes, hashes) if remembers else Memory()
        found, _, seconds = check(after, questions, memory)
        pairs = Counter((change, one.state) for change, one in zip(changes, found, strict=True))
        wrong = {pair: count for pair, count in pairs.items() if EXPECTED[pair[0]] != pair[1]}
        print(
            f"{len(rows):,} questions, evidence {has_evidence}, an earlier run {remembers}: "
            f"{1 - sum(wrong.values()) / len(rows):.1%} right, in {seconds:.2f} s of CPU "
            f"({unchanged:.2f} s before the changes). Wrong: {wrong}"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
