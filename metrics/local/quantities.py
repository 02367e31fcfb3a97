"""The numbers in a text, with their units and bounds. The entailment model often overlooks a changed one."""

import math
import tomllib
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from functools import lru_cache
from importlib.resources import files

import regex

from ragtide.language.words import is_chinese
from ragtide.metrics.local.denial import negated
from ragtide.metrics.local.fitted import Features
from ragtide.metrics.local.statements import Statement
from ragtide.metrics.local.wording import plain, share, wording, words

_DATA = tomllib.loads((files(__package__) / "units.toml").read_text("utf-8"))
_UNITS = {name: (kind, size) for kind, size, names in _DATA["units"] for name in names.split("|")}
_MONTHS = {name[:end]: n for n, name in enumerate(_DATA["months"].split(), start=1) for end in (3, None)}
_BOUNDS = _DATA["bounds"]
_LISTS = {"units": list(_UNITS), "months": list(_MONTHS), "scales": list(_DATA["scales"])}

_HAN = "[零〇一二两三四五六七八九十百千万亿]"
_HAN_NUMBER = regex.compile(
    rf"(?P<percent>百分之)?(?P<number>(?:\d+(?:\.\d+)?(?=[百千万亿])|(?![千万亿]){_HAN})"
    rf"(?:(?!千[克米瓦]|百分){_HAN})*"
    r"(?:点[零一二三四五六七八九]+(?![十分刻]))?)"
    rf"(?(percent)|(?:(?<=[万亿]|\d[百千]|[二三四五六七八九][十百千].?|十[一二三四五六七八九])"
    rf"|(?= ?(?:\L<units>|{_DATA['counters']}|[至到]{_HAN}))))",
    units=[name for name in _UNITS if not name.isascii()],
)
_DATES = regex.compile(
    r"(?<=\b\d{4})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)\b|(?P<month>\d\d?) ?月 ?(?P<day>\d\d?) ?[日号]"
    r"|\b(?P<day>\d\d?)(?:st|nd|rd|th)? (?:of )?(?P<month>\L<months>)\b"
    r"|\b(?P<month>\L<months>)\.? (?P<day>\d\d?)(?:st|nd|rd|th)?\b",
    months=_LISTS["months"],
)
_NUMBER = regex.compile(
    r"(?P<date>§)?(?<![a-z\d]|(?:passage|source|document|step)s? (?:\d(?:,|, and| and) )*)"
    r"(?P<figure>\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d{1,30}(?:\.\d+)?)(?::00)?"
    r"(?: ?(?P<scale>\L<scales>)\b| (?P<times>1000+)\b)?(?P<half>个?半| and a half)?"
    r"(?:[- ]?个?(?:(?:full|complete|consecutive|clear) )?(?P<unit>\L<units>)s?(?![a-z]))?",
    units=_LISTS["units"],
    scales=_LISTS["scales"],
)
_BEFORE = regex.compile(
    r"(?P<negated>(?:\bnot?|n't|never|cannot)(?: \w+){0,2} |[不未勿没][得能可应会]?)?(?:(?<![a-z])|(?![a-z]))"
    rf"(?:(?P<most>{_BOUNDS['most_before']})|{_BOUNDS['least_before']})"
    r"(?: (?:the|about|is|of))?\W{0,2}\p{Han}{0,3}\W?$"
)
_AFTER = regex.compile(rf" ?\p{{Han}}{{0,2}}?(?:(?P<most>{_BOUNDS['most_after']})|{_BOUNDS['least_after']})")
_EVENING = regex.compile(r"(?::\d\d)? ?p\.?m\b")
_ONE = regex.compile(r"\ban? (?=(?:week|month|year|day|hour|dozen)\b)|每(?=[天日周月年])")
_PAUSE = regex.compile(r"[;，；。]|,(?!\d)|\b(?:and|but|while|whereas)\b(?! a half)")
_BOUND_WORDS = words(" ".join(_BOUNDS.values()))
_MOST_COMPARED = 300


@dataclass(frozen=True, slots=True)
class Mention:
    """One number in a statement."""

    values: frozenset[float]
    """It may be written as any of these, as 5 pm is also 17."""
    kind: str = ""
    amount: float = 0.0
    """This is its size in the measure of its kind, such as seconds for "time"."""
    bound: int = 0
    """This is -1 for at most, and 1 for at least."""
    text: str = ""
    clause: frozenset[str] = frozenset()
    sentence: frozenset[str] = frozenset()
    """These are the words around it."""

    def equals(self, other: "Mention") -> bool:
        if not (self.kind and other.kind):
            return bool(self.values & other.values)
        if {self.kind, other.kind} == {"time", "months"}:
            months, time = sorted((self, other), key=lambda mention: mention.kind)
            return time.amount / 86400 in (30 * months.amount, 365 * months.amount / 12)
        return self.kind == other.kind and math.isclose(self.amount, other.amount)


@lru_cache(maxsize=20_000)
def in_figures(text: str) -> str:
    """Return the plain text with its numbers in figures."""
    from text_to_num import alpha2digit

    def figures(match: regex.Match[str]) -> str:
        value = _figures(match["number"])
        return str(match[0]) if value is None else f"{value:.10g}{'%' * bool(match['percent'])}"

    # The library takes "five-day" for one word, and "per second" for a number.
    spaced = regex.sub(r"(?<=[a-z])-(?=[a-z])", " ", plain(text)).replace("second", "sec\0nd")
    return _HAN_NUMBER.sub(figures, str(alpha2digit(spaced, "en", 0)).replace("sec\0nd", "second"))


@lru_cache(maxsize=20_000)
def mentions(statement: Statement, implied: bool = False) -> tuple[Mention, ...]:
    """Return the statement's numbers. With `implied`, add those that a faithful rewording could hold."""
    text = in_figures(statement.text)
    text = _DATES.sub(_date, _ONE.sub("1 ", text) if implied else text)
    around = _named(f"{statement.heading} {statement.with_lead}")
    # A row's cells belong together, as its headers and first cell say what the numbers are of.
    parts = [text] if statement.kind == "row" else _PAUSE.split(text)
    found = [replace(one, clause=_named(part), sentence=around) for part in parts for one in _numbers(part)]
    if not implied:
        # "One" and 一 mostly count nothing.
        return tuple(
            one for one in found if one.kind or one.values != {1} or " 1 " in wording(statement.text)
        )
    names = _DATA["implied"] | _MONTHS | {"second": 2}
    values = [names[word] for word in regex.findall(r"[a-z]+|\p{Han}", text) if word in names]
    # Where a numeral stands by itself, it may be a number or part of a word.
    values += (int(_figures(run) or 0) for run in regex.findall(f"{_HAN}{{1,12}}", text))
    values += [part for one in found if one.kind == "date" for part in divmod(one.amount, 100)]
    months = [
        Mention(frozenset([one.amount // 100]), "months", one.amount // 100)
        for one in found
        if one.kind == "date"
    ]
    half_year = [Mention(frozenset([6]), "months", 6)] * (
        "半年" in text or "half a year" in plain(statement.text)
    )
    return (*found, *months, *half_year, *(Mention(frozenset([value])) for value in values))


def spelt_alike(premise: str, claim: str) -> tuple[str, str]:
    """Return both texts with equal numbers spelt alike, since the entailment model does no arithmetic."""
    premise, claim = _with_worded_dates(premise), _with_worded_dates(claim)
    source, said = in_figures(premise), in_figures(claim)
    known, changed = [one for one in _numbers(source) if one.kind], said
    for one in _numbers(said):
        same = [other for other in known if one.kind and one.equals(other)]
        if same and not any(one.values & other.values for other in same):
            changed = regex.sub(rf"(?<![\d.]){regex.escape(one.text)}", same[0].text, changed, count=1)
    # English keeps its capitals wherever it can.
    return (premise, claim) if changed == said and not is_chinese(premise + claim) else (source, changed)


def number_features(claimed: Sequence[Mention], known: Sequence[Mention], asked: Set[str]) -> Features:
    """Compare a claim's numbers with those of the evidence. `asked` are the question's words."""
    found = dict.fromkeys(
        ("number_absent", "count_absent", "unit_differs", "bound_differs", "number_of_another"), 0.0
    )
    for one in claimed:
        same = [other for other in known if one.equals(other)][:_MOST_COMPARED]
        if not same:
            is_there = any(one.values & other.values for other in known)
            # A small number may count what the evidence lists.
            is_count = (
                not one.kind and one.amount <= 5 and not any(other.clause & one.clause for other in known)
            )
            found["unit_differs" if is_there else "count_absent" if is_count else "number_absent"] = 1
            continue

        def fit(other: Mention, one: Mention = one) -> float:
            context = share(one.sentence, other.sentence) + share(asked, other.sentence | other.clause)
            return share(one.clause, other.clause) + context / 2

        best = max(same, key=fit)
        # The same figure may stand in one place with another unit, and elsewhere by chance.
        alike = [other for other in known if one.values & other.values and not one.equals(other)]
        if any(fit(other) > fit(best) for other in alike[:_MOST_COMPARED]):
            found["unit_differs"] = 1
        if one.bound * best.bound < 0 and not any(one.bound == other.bound for other in same):
            found["bound_differs"] = 1
        rivals = [other for other in known if other.kind == one.kind and not one.equals(other)]
        lead = max(map(fit, rivals[:_MOST_COMPARED]), default=0) - fit(best)
        found["number_of_another"] = max(found["number_of_another"], min(1.0, 2 * lead))
    return found | {"number_confirmed": float(bool(claimed) and not any(found.values()))}


def _with_worded_dates(text: str) -> str:
    def worded(match: regex.Match[str]) -> str:
        year, month, day = map(int, match.groups())
        name = _DATA["months"].split()[month - 1].title()
        return f"{year}年{month}月{day}日" if is_chinese(text) else f"{day} {name} {year}"

    return regex.sub(r"(?<!\d)(\d{4})-(0[1-9]|1[0-2])-(\d\d)(?!\d)", worded, text)


def _figures(numeral: str) -> float | None:
    import cn2an

    try:
        return float(cn2an.cn2an(numeral, "smart"))
    except (ValueError, KeyError, IndexError):
        return None


def _named(text: str) -> frozenset[str]:
    """Return the words that say what the text's numbers are of."""
    return words(_NUMBER.sub(" ", in_figures(text))) - _BOUND_WORDS


def _date(match: regex.Match[str]) -> str:
    month = _MONTHS.get(match["month"]) or int(match["month"])
    return f" §{100 * month + int(match['day'])} "


def _numbers(text: str) -> Iterator[Mention]:
    for match in _NUMBER.finditer(text):
        scale = _DATA["scales"].get(match["scale"]) or float(match["times"] or 1)
        value = round(float(match["figure"].replace(",", "")) * scale + 0.5 * bool(match["half"]), 6)
        kind, size = ("date", 1) if match["date"] else _UNITS.get(match["unit"], ("", 1))
        # A year is no length of time.
        kind = "" if kind == "months" and value > 1000 else kind
        before = text[max(0, match.start() - 40) : match.start()]
        is_evening = _EVENING.match(text, match.end()) or before.endswith(("下午", "晚上", "傍晚"))
        bound = 0
        if said := _BEFORE.search(before):
            bound = (-1 if said["most"] else 1) * (-1 if said["negated"] else 1)
        elif said := _AFTER.match(text, match.end()):
            bound = -1 if said["most"] else 1
        # A negation further off may turn the bound round, and so may "before" after it.
        if negated(before[: said.start()] if said and said.string is before else before) or text.startswith(
            (" before", "前"), match.end()
        ):
            bound = 0
        yield Mention(frozenset([value, value + 12 * bool(is_evening)]), kind, value * size, bound, match[0])
