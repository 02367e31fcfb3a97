"""What a text states, in pieces that are small enough to check."""

import regex

from ragtide.language.sentences import sentences
from ragtide.metrics.local.refusal import without_caveats
from ragtide.metrics.local.yes_no import after_yes_or_no

_LONGEST = 400  # in UTF-8 bytes, which give English and Chinese about the same number of tokens
_PAUSE = regex.compile(r"(?<=[,;:]\s|[，；、：])")
_WORD = regex.compile(r"\S{1,20}\s*|\s+")
_CLAUSE = regex.compile(
    r"[;:，；：]|,(?!\d)|\b(?:and|but|which|while|because|as well as|plus)\b|而且|[并並]且"
    r"|以及|同[时時]|[且并並和及、]"
)


def pieces(text: str) -> list[str]:
    """Return the sentences, with the very long ones divided at their pauses."""
    return [piece for sentence in sentences(text) for piece in _divided(sentence)]


def claims(answer: str) -> list[str]:
    """Return the pieces that state something: no greetings, questions or caveats."""
    stated = (claim for piece in pieces(after_yes_or_no(answer)) for claim in without_caveats(piece))
    return list(dict.fromkeys(claim for claim in stated if not claim.endswith(("?", "？"))))


def clauses(sentence: str) -> list[str]:
    return [clause.strip() for clause in _CLAUSE.split(sentence) if clause.strip()]


def _divided(sentence: str) -> list[str]:
    if len(sentence.encode(errors="replace")) <= _LONGEST:
        return [sentence]
    parts, size = [""], 0
    for phrase in _PAUSE.split(sentence):
        for atom in [phrase] if len(phrase.encode(errors="replace")) <= _LONGEST else _WORD.findall(phrase):
            added = len(atom.encode(errors="replace"))
            if size + added > _LONGEST:
                parts.append("")
                size = 0
            parts[-1] += atom
            size += added
    return [part.strip() for part in parts if part.strip()]
