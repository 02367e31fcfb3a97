"""Print rows for fitting `context_relevance`, from a folder with `corpus.jsonl` and `questions.jsonl`.

Each question is given its gold passage, labelled 1, and another passage of the same title, labelled 0.

    uv run scripts/gold_passages.py FOLDER COUNT
"""

import json
import random
import sys
from pathlib import Path


def main(folder: Path, count: int) -> None:
    corpus, questions = (
        list(map(json.loads, (folder / f"{name}.jsonl").read_text("utf-8").strip().split("\n")))
        for name in ("corpus", "questions")
    )
    by_id, chance = {row["id"]: row for row in corpus}, random.Random(0)
    for question in chance.sample(questions, count):
        gold = by_id[question["gold_ids"][0]]
        others = [row for row in corpus if row["title"] == gold["title"] and row is not gold] or corpus
        for passage, label in ((gold, 1), (chance.choice(others), 0)):
            print(
                json.dumps({"question": question["question"], "contexts": [passage["text"]], "label": label})
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
