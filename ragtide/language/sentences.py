"""Sentences of English and Chinese text."""

import regex

_ABBREVIATION = r"Mr|Mrs|Ms|Dr|Prof|St|Mt|Jr|Sr|vs|e\.g|i\.e|approx|Fig|Inc|Ltd|Co|Rev|Gen|\p{Lu}"
_CLOSER = r"""["'”’」』）)]"""
_BREAK = regex.compile(
    rf"""
      (?<=[。！？]{_CLOSER}{{0,3}}) (?![。！？]|{_CLOSER})
    | (?<=\p{{Han}}[!?]) (?![!?\s]|{_CLOSER})
    | (?<=[.!?]{_CLOSER}{{0,3}}) (?<!\b(?:{_ABBREVIATION})\.) (?<!(?:^|\n)[ ]{{0,8}}\d{{1,3}}\.)
      [^\S\n]++ (?!\p{{Ll}})
    | \n (?![^\S\n]*+\p{{Ll}})      # a line that starts in lower case goes on with the one above
    """,
    regex.VERBOSE,
)
_BULLET = regex.compile(r"^(?:[-*•>]+\s+|#+\s+|\d{1,3}[.)]\s+|\d{1,3}、)")
_CONTENT = regex.compile(r"[\p{L}\p{N}]")


def sentences(text: str) -> list[str]:
    """Return each sentence or list entry, without its bullet. Text with no closing mark counts too."""
    pieces = (_BULLET.sub("", " ".join(piece.split())) for piece in _BREAK.split(text))
    return [piece for piece in pieces if _CONTENT.search(piece)]
