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
_CJK = r"\p{Han}\p{Hiragana}\p{Katakana}"
_OPEN_END = regex.compile(rf"[{_CJK}，、]\r?\Z|[{_CJK}][\d）」』”》]{{1,8}}\r?\Z")
_GOES_ON = regex.compile(rf"[{_CJK}，、。（「“《]|\d++(?![.)、）]|\s*+\Z)")
_LABELLED = regex.compile(r"\w{1,6}[:：]|第\w{1,6}[章节節条條]|[一二三四五六七八九十]{1,3}、|（\w{1,3}）")
_NO_PROSE = regex.compile(r"^#|\S(?:\t|  |　)|\||^第\S{1,6}[章节節]")
_CLOSING = regex.compile(r"[。！？；]")
_SHORTEST_WRAPPED = 8


def unwrapped(text: str) -> str:
    """Return the text without the line breaks that wrapping put inside Chinese or Japanese sentences.

    A wrapped line stops in mid-sentence, is about as long as the next or longer, and leads on to a closing
    mark. That leaves headings, lists and tables as they are.
    """
    if "\n" not in text or not _CLOSING.search(text):
        return text
    lines = text.split("\n")
    pieces, closes = [lines[-1]], bool(_CLOSING.search(lines[-1]))
    for line, below in zip(reversed(lines[:-1]), reversed(lines), strict=False):
        joins = closes and _is_wrapped(line, below)
        pieces.append(line.removesuffix("\r") if joins else f"{line}\n")
        closes = joins or bool(_CLOSING.search(line))
    return "".join(reversed(pieces))


def _is_wrapped(line: str, below: str) -> bool:
    if not _OPEN_END.search(line[-10:]) or not _GOES_ON.match(below) or _NO_PROSE.search(line.strip()):
        return False
    # "答：" and "第二条" begin an entry of their own.
    if _LABELLED.match(below):
        return False
    return len(line) >= _SHORTEST_WRAPPED and 4 * _width(line) >= 3 * _width(below)


def _width(line: str) -> int:
    return 2 * len(line) - len(line.encode("ascii", "ignore"))


def sentences(text: str) -> list[str]:
    """Return each sentence or list entry, without its bullet. Text with no closing mark counts too."""
    pieces = (_BULLET.sub("", " ".join(piece.split())) for piece in _BREAK.split(unwrapped(text)))
    return [piece for piece in pieces if _CONTENT.search(piece)]
