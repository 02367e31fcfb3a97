"""Text metrics: an answer against the reference that suits it best."""

import math
import unicodedata
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import version
from types import SimpleNamespace
from typing import Any

import regex
from rapidfuzz.distance import LCSseq, Levenshtein

from ragtide.language.words import INVISIBLE, UNSPACED
from ragtide.metrics.base import ComputedMetric, Vectors
from ragtide.metrics.registry import METRICS, MetricContext
from ragtide.models.registry import embedder_identity
from ragtide.records import Case, Signature

# These are other shapes of the same characters. All of NFKC would also turn 10² into 102.
_VARIANT = regex.compile(
    r"[\p{dt=Wide}\p{dt=Narrow}\p{dt=Font}\p{dt=Small}\p{dt=Initial}\p{dt=Medial}\p{dt=Final}\p{dt=Isolated}"
    r"\p{Radical}\ufb00-\ufb17]+"
)
_UNIT = regex.compile(r"[℃℉\p{dt=Square}]")
# A dash before a number is its sign, unless it follows a word or a number, as in B–52 and 5%–10%.
_MINUS = regex.compile(r"−|[‐‑‒–](?=\p{Sc}?\.?\d)(?<![a-z].)(?<!\d[^\s,;、:(=~至到]{0,2} ?.)")
_SIGNED_AMOUNT = regex.compile(r"-(\p{Sc})(?=\.?\d)(?<!(?:[a-z]|\d\S? ?)..)")
# Other final zeros stay, because version 3.10 is not 3.1.
_IDLE_ZEROS = regex.compile(
    r"\.0+(?!\.?\d)(?<=(?<![\d.])\d+\.0+)|(?<=\p{Sc}-?\d{1,15}\.\d{0,9}[1-9])0+(?!\d)|(?<=\.\d{0,9}[1-9])0+(?=%)"
)
_OTHER_SCRIPTS = rf"[[\p{{L}}\p{{Nd}}]--[\p{{Latin}}\p{{Common}}{UNSPACED}]]"
# Latin text splits exactly as in rouge-score, which would drop every other script.
_ROUGE_TOKEN = regex.compile(rf"(?V1)[a-z0-9]+|[{UNSPACED}]|{_OTHER_SCRIPTS}[{_OTHER_SCRIPTS}\p{{M}}]*")
# Signs, decimal points and operators are kept: -5 is not 5, 1.5 is not 15, and a > b is not a < b.
_WORD = regex.compile(
    rf"(?V1)[{UNSPACED}]|(?:(?<![a-z0-9])-)?(?:(?<!\w)\.)?\d+(?:\.\d+)*|[[\p{{L}}\p{{M}}]--[{UNSPACED}]]+"
    r"|!=|(?<=\S )-(?= )|[[\p{S}\p{No}\p{Nl}%#*/()]--`]"
)
_OPERATOR = regex.compile(r"[-+*/=<>×÷^]")
_JOINER = regex.compile(r"(?<=\d),(?=\d{3}(?!\d))|(?<=\p{L})['’](?=\p{L})|(?<=\b\p{L})\.(?=\p{L}\b)")
_BOLD = regex.compile(r"(?<![a-z0-9)])\*\*([^*\n]+)\*\*")
_ARTICLE = r"\b(?:a|an|the)\s+(?=[\w\"'“])"
_UNSPACED = regex.compile(f"([{UNSPACED}])")


def _normalised(text: str, variants: regex.Pattern[str] = _VARIANT) -> str:
    """Return the text in one Unicode form, character width and shape, without invisible marks."""
    if text.isascii():
        return text
    plain = variants.sub(lambda found: unicodedata.normalize("NFKC", found[0]), INVISIBLE.sub("", text))
    return unicodedata.normalize("NFC", plain)


def rouge_tokens(text: str) -> list[str]:
    return _ROUGE_TOKEN.findall(_normalised(text).lower())


def words(text: str, without: str | None = None) -> list[str]:
    """Split text into words, ignoring case, character width, punctuation and matches of `without`."""
    folded = _MINUS.sub("-", _normalised(text).casefold()).strip()
    plain = _JOINER.sub("", _BOLD.sub(r"\1", folded))
    plain = _IDLE_ZEROS.sub("", _SIGNED_AMOUNT.sub(r"\1-", plain))
    found = _WORD.findall(regex.sub(without, "", plain) if without else plain)
    # Brackets are punctuation in prose, but (1+2)*3 is not 1+2*3.
    if not any(map(_OPERATOR.fullmatch, found)):
        found = [word for word in found if word not in "()"]
    return found or folded.split() or text.split()


def exact_match(answer: str, reference: str) -> float:
    first, second = (words(_normalised(text, _UNIT), f"^{_ARTICLE}") for text in (answer, reference))
    return float(first == second)


def token_f1(answer: str, reference: str) -> float:
    """Return the F1 over bags of words without articles, as in SQuAD."""
    first, second = Counter(words(answer, _ARTICLE)), Counter(words(reference, _ARTICLE))
    return 2 * (first & second).total() / (first.total() + second.total())


def fuzzy(answer: str, reference: str) -> float:
    """Return one minus the edit distance over the longer length, in characters."""
    first, second = (" ".join(_normalised(t).casefold().split()) for t in (answer, reference))
    return Levenshtein.normalized_similarity(first, second)


def tfidf_cosine(answer: str, reference: str) -> float:
    """Return the cosine of the TF-IDF vectors.

    The smoothed IDF comes from the two texts alone, so that a score does not depend on the other items.
    """
    first, second = Counter(words(answer)), Counter(words(reference))
    shared, rare = first.keys() & second.keys(), 1 + math.log(3 / 2)
    norms = [math.hypot(*(n if w in shared else n * rare for w, n in bag.items())) for bag in (first, second)]
    return sum(first[word] * second[word] for word in shared) / (norms[0] * norms[1])


@cache
def _rouge_scorer(kind: str) -> Any:
    from rouge_score.rouge_scorer import RougeScorer  # Slow to import, as it loads NLTK.

    return RougeScorer([kind], tokenizer=SimpleNamespace(tokenize=rouge_tokens))


def rouge_n(kind: str, answer: str, reference: str) -> float:
    return float(_rouge_scorer(kind).score(reference, answer)[kind].fmeasure)


def rouge_l(answer: str, reference: str) -> float:
    """Return the F1 of the longest common subsequence.

    rapidfuzz finds it a hundred times faster than rouge-score.
    """
    ids: dict[str, int] = {}
    first, second = (
        [ids.setdefault(t, len(ids)) for t in rouge_tokens(text)] for text in (answer, reference)
    )
    return 2 * LCSseq.similarity(first, second) / (len(first) + len(second)) if first and second else 0.0


@cache
def _bleu_scorer(tokenizer: str) -> Any:
    from sacrebleu.metrics.bleu import BLEU  # Slow to import.

    return BLEU(tokenize=tokenizer, effective_order=True)


def bleu(answer: str, reference: str) -> float:
    """Return sentence BLEU-4, with sacrebleu's `zh` tokenizer where either text has an unspaced script."""
    first, second = (_UNSPACED.sub(r" \1 ", text) for text in (answer, reference))
    tokenizer = "13a" if (first, second) == (answer, reference) else "zh"
    return float(_bleu_scorer(tokenizer).sentence_score(first, [second]).score) / 100


def chrf(answer: str, reference: str) -> float:
    from sacrebleu.metrics.chrf import CHRF

    return float(CHRF().sentence_score(answer, [reference]).score) / 100


_SACREBLEU = f"sacrebleu:{version('sacrebleu').split('.')[0]}"
_METRICS: dict[str, tuple[Callable[[str, str], float], float, str]] = {
    "exact_match": (exact_match, 1.0, "tok:words"),
    "token_f1": (token_f1, 0.5, "tok:words"),
    "fuzzy": (fuzzy, 0.8, "tok:char"),
    "bleu": (bleu, 0.4, f"sentence|tok:13a+zh|smooth:exp|{_SACREBLEU}"),
    "chrf": (chrf, 0.5, f"sentence|tok:char|{_SACREBLEU}"),
    "rouge_1": (partial(rouge_n, "rouge1"), 0.5, "f1|tok:rouge+cjk|stem:no"),
    "rouge_2": (partial(rouge_n, "rouge2"), 0.3, "f1|tok:rouge+cjk|stem:no"),
    "rouge_l": (rouge_l, 0.5, "f1|tok:rouge+cjk|stem:no"),
    "tfidf_cosine": (tfidf_cosine, 0.7, "tok:words|idf:pair"),
}
NAMES = (*_METRICS, "cosine")


def text_metric(name: str, context: MetricContext) -> ComputedMetric:
    compare, threshold, settings = _METRICS.get(
        name, (None, 0.7, f"embedder:{embedder_identity(context.embedder)}")
    )

    def measure(case: Case, vectors: Vectors) -> float:
        if not case.answer or not case.answer.strip():
            return 0.0
        if compare is not None:
            return max(compare(case.answer, reference) for reference in case.references)
        # Six places are all that float32 holds, and they make a text's cosine with itself exactly 1.
        nearest = max(float(vectors[case.answer] @ vectors[reference]) for reference in case.references)
        return min(1.0, max(0.0, round(nearest, 6)))

    return ComputedMetric(
        name=name,
        needs=[["answer", "reference"]],
        threshold=threshold,
        signature=Signature(name, settings),
        measure=measure,
        embeds=compare is None,
        overlap="exact" if compare is exact_match else "graded",
    )


for _name in NAMES:
    METRICS.add(_name, text_metric)
