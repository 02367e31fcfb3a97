"""The numbers in a text, however they are written. The entailment model often overlooks a changed one."""

import regex

from ragtide.language.words import fold

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_MONTHS = "january february march april may june july august september october november december"
_DIGITS = {
    **{word: value for value, word in enumerate(_SMALL.split())},
    **{word: 10 * value for value, word in enumerate(_TENS.split(), 2)},
    **{sign: value for value, sign in enumerate("零一二三四五六七八九")},
    **{"〇": 0, "两": 2},
}
_POWERS = {"十": 10, "百": 100, "千": 1000, "hundred": 100, "dozen": 12}
_GROUPS = {"thousand": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12, "万": 1e4, "亿": 1e8}
_HINTS = {
    **{word: value for value, word in enumerate(_ORDINALS.split(), 1)},
    **{word[:end]: value for value, word in enumerate(_MONTHS.split(), 1) for end in (3, None)},
    **{"once": 1, "single": 1, "twice": 2, "both": 2, "double": 2, "half": 50, "半": 50, "双": 2},
    **{"noon": 12, "midnight": 12, "fortnight": 14, "decade": 10, "century": 100},
}
# Each unit is paired with its size in the next smaller unit.
_CONVERSIONS = (
    (r"weeks?|周|星期|礼拜", 7),
    (r"years?|年", 12),
    (r"months?|月", 30),
    (r"days?|天", 24),
    (r"hours?|小时|minutes?|分钟", 60),
    (r"kg|km|kilo\w+|公斤|千克|公里|千米|k", 1000),
)

_FIGURE = r"\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?"
_UNIT_WORD = "|".join(_SMALL.split()[1:10])
_BELOW_100 = rf"\b(?:(?:{'|'.join(_TENS.split())})(?:[- ](?:{_UNIT_WORD}))?|{'|'.join(_SMALL.split())})\b"
_SCALE = r"(?:hundred|dozen|thousand|million|billion|trillion)\b"
_HAN = "[零〇一二两三四五六七八九十百千万亿]"
_NUMBER = regex.compile(
    rf"(?:{_FIGURE})(?: ?(?:{_SCALE}|[百千]?[万亿]+|千(?![克米瓦])))?"
    rf"|(?:{_BELOW_100}|\ba(?= {_SCALE}))(?: {_SCALE}(?:(?: and)? {_BELOW_100})?)*"
    rf"|(?<!百)(?!百分|千[克米瓦]){_HAN}(?:(?!千[克米瓦]){_HAN})*"
)
_PIECE = regex.compile(rf"{_FIGURE}|[a-z]+|{_HAN}")
_COUNTED = regex.compile(
    r"[个天日年月周次名位人元块岁倍件份条项点号楼层种家台张]|小时|分钟|公[斤里尺]|星期|美元"
)
_LIST_MARK = regex.compile(r"(?<=^|[:;,。] ?)\(?\d\)")
_HINT = regex.compile(r"[a-z]+|[半双]")
_ONE_UNIT = regex.compile(r"\ban? (?=week|month|year|day|hour)")
_PM = regex.compile(r"(?::\d\d)? ?p\.?m\b")
_UNITS = [(regex.compile(rf"[- 个]?(?:{unit})(?![a-z])"), size) for unit, size in _CONVERSIONS]


def missing(claim: str, known: set[float]) -> set[float]:
    """Return the claim's numbers that are not `known`. "One" and 一 mostly count nothing, so are left out."""
    folded = _LIST_MARK.sub(" ", fold(claim))
    return {
        _value(match[0])
        for match in _NUMBER.finditer(folded)
        if match[0] not in ("one", "一", "00")
        # A numeral that counts nothing is part of a word or a name, as in 十分 and 张三.
        and (match[0].isascii() or match[0][0].isdigit() or _COUNTED.match(folded, match.end()))
        and not _readings(match) & known
    }


def implied(text: str) -> set[float]:
    """Return every number that a faithful rewording could hold: 14 for "two weeks", 3 for "March"."""
    folded = _ONE_UNIT.sub("one ", fold(text))
    values = {float(_HINTS[word]) for word in _HINT.findall(folded) if word in _HINTS}
    return values.union(*(_readings(match) for match in _NUMBER.finditer(folded)))


def _readings(match: regex.Match[str]) -> set[float]:
    """Return a number as it stands, in the next smaller unit, and on the 24-hour clock."""
    value, text = _value(match[0]), match.string
    readings = {value} | {round(value * size, 6) for unit, size in _UNITS if unit.match(text, match.end())}
    if _PM.match(text, match.end()) or text.endswith(("下午", "晚上"), 0, match.start()):
        readings.add(value + 12)
    return readings


def _value(number: str) -> float:
    pieces = _PIECE.findall(number)
    if len(pieces) > 2 and all(len(piece) == 1 and piece in _DIGITS for piece in pieces):
        return float("".join(str(_DIGITS[piece]) for piece in pieces))  # a year, as in 二〇二四
    total = group = last = 0.0
    for piece in pieces:
        if piece in _GROUPS:
            total, group, last = total + ((group + last) or 1) * _GROUPS[piece], 0, 0
        elif piece in _POWERS:
            group, last = group + (last or 1) * _POWERS[piece], 0
        elif piece[0].isdigit():
            last += float(piece.replace(",", ""))
        else:
            last += _DIGITS.get(piece, 0)
    return round(total + group + last, 6)
