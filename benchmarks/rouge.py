"""Prints the seconds of `rouge_l` and of rouge-score on 5,000 long pairs, and their largest difference."""

import random
from time import perf_counter

from rouge_score.rouge_scorer import RougeScorer
from workload import text

from ragtide.metrics.text import rouge_l

if __name__ == "__main__":
    rng, scorer = random.Random(0), RougeScorer(["rougeL"])
    pairs = [
        (text(rng, 70) + " " + (shared := text(rng, 80)), shared + " " + text(rng, 70)) for _ in range(5000)
    ]
    start = perf_counter()
    ours = [rouge_l(answer, reference) for answer, reference in pairs]
    middle = perf_counter()
    theirs = [scorer.score(reference, answer)["rougeL"].fmeasure for answer, reference in pairs]
    print(middle - start, perf_counter() - middle, max(abs(a - b) for a, b in zip(ours, theirs, strict=True)))
