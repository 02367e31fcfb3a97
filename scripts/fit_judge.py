"""Fit the local judge to labelled rows, cross-validate it, and write its weights.

    uv run scripts/fit_judge.py -o weights.json --faithfulness mine.jsonl --correctness mine.jsonl

docs/local-judge.md describes the files. A model that gets no file keeps the shipped weights.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from fit_features import METRICS, Metric
from fitting import Example, fit_classifier, fit_model, margin

from ragtide.language.citations import without_marks
from ragtide.metrics.local.alternatives import at_slashes
from ragtide.metrics.local.fitted import KINDS, Weights, read_classifier, read_model, read_weights
from ragtide.metrics.local.judge import SHIPPED
from ragtide.metrics.local.statements import statements
from ragtide.metrics.local.wording import clauses, size
from ragtide.metrics.stats.agreement import agreement
from ragtide.passages import plain_contexts
from ragtide.records import Case, digest

FOLDS = 5
_FACTS = 1000
"""This many claims are drawn from each file of passages, so that a claim on any subject is known for one."""
_LABELS = {"faithfulness": "faithful", "correctness": "correct"}
"""One file can label both of these metrics, in these columns."""


def labelled(path: Path, metric: str) -> Iterator[tuple[str, Case, bool]]:
    for number, line in enumerate(path.read_text("utf-8-sig").split("\n"), start=1):
        try:
            row = json.loads(line) if line.strip() else {}
            if (label := row.get(_LABELS.get(metric), row.get("label"))) is None:
                continue
            contexts = tuple(plain_contexts(row.get("contexts") or []))
            answer = row.get("answer", row.get("response")) or ""
            given = row["reference"] if metric == "correctness" else []
            references = tuple(given if isinstance(given, list) else [given])
            case = Case(
                row["question"], without_marks(answer, contexts) if contexts else answer, references, contexts
            )
            yield str(row.get("id", number)), case, float(label) >= 0.5
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise SystemExit(
                f"{path}, line {number}: expected a labelled row for {metric} ({error!r})."
            ) from None


def examples(paths: Sequence[Path], name: str, weights: Weights) -> list[Example]:
    found = []
    for path in paths:
        for row_id, case, label in labelled(path, name):
            match METRICS[name].parts(case, weights):
                case list(parts):
                    found.append(Example(str(path), case.question, label, parts, id=row_id))
                case float(fixed):
                    found.append(Example(str(path), case.question, label, [], fixed, row_id))
        if len({one.label for one in found if one.dataset == str(path)}) < 2:
            raise SystemExit(f"{path}: {name} needs rows with each label, 0 and 1.")
    return found


def fold(text: str) -> int:
    return int(digest(" ".join(text.casefold().strip("?？ ").split()))[:8], 16) % FOLDS


def fitted(metric: Metric, rows: Sequence[Example]) -> dict[str, Any]:
    return fit_model(rows, metric.signs, metric.by_best, metric.penalty)


def tested(metric: Metric, fit_on: Sequence[Example], rows: Sequence[Example]) -> list[tuple[Example, float]]:
    model = read_model(fitted(metric, fit_on))
    return [(row, margin(model, row, metric.by_best)) for row in rows]


def report(title: str, results: Sequence[tuple[Example, float]]) -> None:
    by_dataset = defaultdict(list)
    for row, value in results:
        by_dataset[row.dataset].append((float(row.label), float(1 / (1 + np.exp(-value))), row.question))
    for dataset, own in by_dataset.items():
        labels, values, questions = map(list, zip(*own, strict=True))
        found = agreement(labels, values, questions, (0.5, 0.5), 0)
        accuracy = "{value:.1%} [{low:.1%}, {high:.1%}]".format(**found["balanced_accuracy"])
        print(f"  {title:16} {dataset}: {accuracy}, AUC {found['auc']['value']:.2f}, {len(own):,} rows")


def validate(metric: Metric, rows: list[Example], held_out: list[Example]) -> None:
    """Print the balanced accuracy on rows that took no part in the fit that scores them."""
    folds = [fold(row.question) for row in rows]
    results = []
    for number in sorted(set(folds)):
        rest = [row for row, own in zip(rows, folds, strict=True) if own != number]
        results += tested(metric, rest, [row for row, own in zip(rows, folds, strict=True) if own == number])
    report("by question", sorted(results, key=lambda result: result[0].dataset))
    datasets = sorted({row.dataset for row in rows})
    for dataset in datasets if len(datasets) > 1 else ():
        own = [row for row in rows if row.dataset == dataset]
        asked = {row.question for row in own}
        report("by data set", tested(metric, [row for row in rows if row.question not in asked], own))
    if held_out:
        report("held out", tested(metric, rows, held_out))


def facts(path: Path) -> list[str]:
    """Return a sample of the sentences and clauses of a file's passages and references."""
    found = set()
    for row in map(json.loads, filter(str.strip, path.read_text("utf-8-sig").split("\n"))):
        references = row.get("reference") or []
        texts = [context.text for context in plain_contexts(row.get("contexts") or [])]
        for text in [*texts, *(references if isinstance(references, list) else at_slashes(references)[:1])]:
            for one in (one.text for one in statements(text) if not one.text.endswith(("?", "？"))):
                found |= {one, *(clause for clause in clauses(one)[1:2] if size(clause) > 1)}
    return sorted(found, key=digest)[:_FACTS]


def classifier(paths: Sequence[Path], with_facts: Sequence[Path]) -> dict[str, Any]:
    lines = [
        line.split("\t", 1) for path in paths for line in path.read_text("utf-8-sig").splitlines() if line
    ]
    if wrong := [line for line in lines if len(line) < 2 or line[0] not in KINDS]:
        raise SystemExit(f"{wrong[0]}: expected one of {', '.join(KINDS)}, a tab and a sentence.")
    kinds, texts = (np.array(column, object) for column in zip(*lines, strict=True))
    folds, right = np.array(list(map(fold, texts))), 0
    more = [text for path in with_facts for text in facts(path)]

    def fit(chosen: Any) -> dict[str, Any]:
        return fit_classifier(list(texts[chosen]), list(kinds[chosen]), more)

    for number in range(FOLDS):
        classify = read_classifier(fit(folds != number))
        right += (
            np.array(KINDS)[classify(list(texts[folds == number])).argmax(axis=1)] == kinds[folds == number]
        ).sum()
    print(f"sentences: {right / len(texts):.1%} of {len(texts):,} are given the right kind, cross-validated")
    return fit(folds >= 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("-o", "--output", type=Path, required=True)
    for name in ("sentences", "facts", *METRICS):
        parser.add_argument(f"--{name}", type=Path, nargs="+", default=[], metavar="FILE")
    parser.add_argument(
        "--hold-out", type=Path, nargs="+", default=[], metavar="FILE", help="test on, never fit to"
    )
    given = vars(parser.parse_args())
    data = json.loads(SHIPPED.read_bytes())
    if given["sentences"]:
        data["kinds"] = classifier(given["sentences"], given["facts"])
    for name, metric in METRICS.items():
        if paths := [path for path in given[name] if path not in given["hold_out"]]:
            print(name)
            weights = read_weights(json.dumps(data).encode())
            rows = examples(paths, name, weights)
            validate(
                metric, rows, examples([path for path in given[name] if path not in paths], name, weights)
            )
            data[metric.model] = fitted(metric, rows)
    given["output"].write_text(
        json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace('},"', '},\n"') + "\n", "utf-8"
    )


if __name__ == "__main__":
    main()
