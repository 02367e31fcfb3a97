"""Step 2 for faithfulness: the features that say whether evidence backs one claim."""

import math

import regex

from ragtide.language.words import is_chinese
from ragtide.metrics.local.claims import Claim, Reading
from ragtide.metrics.local.denial import denies, negated, supposes
from ragtide.metrics.local.evidence import Evidence
from ragtide.metrics.local.finding import scaled_odds
from ragtide.metrics.local.fitted import Features
from ragtide.metrics.local.meaning import unmatched
from ragtide.metrics.local.near_copy import difference_features
from ragtide.metrics.local.quantities import Mention, in_figures, mentions, number_features, spelt_alike
from ragtide.metrics.local.statements import Statement
from ragtide.metrics.local.wording import assertions, clauses, plain, share, size, wording, words
from ragtide.models.onnx.entailment import infer

_CODE_WORD = regex.compile(r"(?a)(?<!\w)-+\w+|\w+")
_SURE = 0.95
"""Above this chance of entailment by one sentence, the model is not asked about several."""


def to_check(found: Reading, evidence: Evidence, question: str) -> list[Claim]:
    """Return the claims, with each title that denies something or brings several words of its own."""
    known = evidence.words | words(question)

    def says_more(text: str) -> bool:
        return negated(text) or round((1 - share(words(text), known)) * size(text), 6) >= 2

    return [*found.claims, *(title for title in found.titles if says_more(title.statement.text))]


def is_copy(claim: Claim, evidence: Evidence, question: str) -> bool:
    """Return whether the evidence holds the claim word for word, which needs no model."""
    one = claim.statement
    if _lacks_literal(one, f"{evidence.source} {question}"):
        return False
    return one.kind == "code" or (wording(one.text) in evidence.wordings and not one.lead)


def support_features(claim: Claim, evidence: Evidence, question: str, among: int = 1) -> Features:
    """Return the features of a claim that is `among` that many.

    The question lends its words and numbers, which an answer may repeat, but no facts.
    """
    one, asked = claim.statement, words(question)
    place, meaning = evidence.nearest(one.with_lead, asked)
    nearest = evidence.text([place], headed=True)
    premise = evidence.text(evidence.around(place, words(one.with_lead), asked), headed=True)
    part, source = one.with_lead, nearest
    if one.kind == "sentence" and len(found := assertions(one.text)) > 1:
        # The model overlooks a false clause beside a true one, so the least familiar is read by itself.
        found[0] = f"{one.lead} {found[0]}".strip()
        part = min(found, key=lambda clause: share(words(clause), words(premise)))
        source = evidence.text([evidence.nearest(part, asked)[0]], headed=True)
    wide = narrow = infer(*spelt_alike(source, part))
    if (part, source) != (one.with_lead, premise) and (narrow.entailed < _SURE or part != one.with_lead):
        wide = infer(*spelt_alike(premise, one.with_lead))
    is_foreign = is_chinese(one.with_lead) != is_chinese(nearest)
    lent = asked | words(one.headers)
    known = evidence.words | lent | words(in_figures(premise))

    def unseen(text: str, seen: set[str] | frozenset[str]) -> float:
        """Weigh the share of new words by the text's size. Two languages share none, which is no fault."""
        new = 1 - share(words(in_figures(text)), seen) if words(text) and not is_foreign else 0
        return new * math.sqrt(size(text)) / 2

    new_words = unseen(one.text, known)
    numbers = [*evidence.mentions, *mentions(Statement(question)), Mention(frozenset([one.siblings]))]
    is_unasserted = denies(premise, one.text) or supposes(premise, one.text)
    on_question = evidence.text(evidence.by_words(asked)[:1], headed=True)
    return {
        "entailed": scaled_odds(narrow.entailed),
        "entailed_by_several": scaled_odds(wide.entailed),
        "entailed_at_best": scaled_odds(max(narrow.entailed, wide.entailed)),
        "contradicted": scaled_odds(narrow.contradicted),
        "contradicted_by_several": scaled_odds(wide.contradicted),
        "surely_contradicted": min(narrow.contradicted, wide.contradicted),
        "close_in_meaning": meaning,
        "unmatched": 2 * unmatched(one.text, f"{premise} {question}"),
        "unmatched_part": 2 * unmatched(part, f"{source} {premise} {question}"),
        "verbatim": float(wording(one.text) in wording(premise) and not is_unasserted),
        "unasserted": float(is_unasserted),
        "new_words": new_words,
        "new_words_of_many": new_words * math.log(min(among, 12)),
        "new_long_claim": new_words * min(size(one.text), 30) / 10,
        "new_share": 0 if is_foreign else 1 - share(words(in_figures(one.text)), known),
        "new_to_premise": unseen(one.text, words(in_figures(premise)) | lent),
        "new_clause": max(unseen(clause, known) for clause in clauses(one.text)),
        "literal_absent": float(_lacks_literal(one, f"{evidence.source} {question}")),
        "beside_question": max(0, share(asked, words(on_question)) - share(asked, words(nearest))) / among,
        "is_claim": claim.chance,
        "size": math.log1p(size(one.text)) / 2,
        "among": math.log(min(among, 12)) / 2,
        "is_foreign": float(is_foreign),
        "is_chinese": float(is_chinese(one.text)),
        **number_features(mentions(one), numbers, asked),
        **difference_features(one.text, evidence.statements[place].with_lead, evidence.words),
    }


def _lacks_literal(one: Statement, source: str) -> bool:
    """Return whether a command or an address in it has a word or an option that the source lacks."""
    return bool(one.literals) and not set(_CODE_WORD.findall(plain(" ".join(one.literals)))) <= set(
        _CODE_WORD.findall(plain(source))
    )
