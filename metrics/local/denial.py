"""Negations, and mentions that deny what they name."""

import regex

from ragtide.metrics.local.wording import plain, wording

_NEGATION = regex.compile(
    r"\b(?:not(?! only| just)|no(?!\W)|no(?= \D)|never|cannot|neither|nor|none|nobody|nothing"
    r"|without)\b|n't\b"
    r"|\b(?:exclu|prohibit|forbid|ban\b|banned|lack)"
    r"|不(?![仅但过同少久断错管论])|没|[并绝而]非|未(?!来)|无(?![论线锡数])|禁止|勿"
)
_DENIED_AFTER = regex.compile(
    r" (?:(?:is|was|are|were) (?:not|never|wrong|incorrect|false|untrue|a (?:\w+ )?(?:myth"
    r"|misconception|mistake))"
    r"|(?:isn|wasn|aren|weren) t|(?:的 说 法 |这 个 答 案 )?(?:并 )?(?:是 错|不 是|不 对|不 正 确|有 误|非))"
)
# "Not after 30 days" affirms the 30 days.
_BOUND = r"(?:but|until|before|after|exceed|than|over|under|above|below|beyond|past|unless|without|except|if)"
_DENIED_BEFORE = regex.compile(
    rf" (?:(?:not(?! only| just)|never|t|neither|nor|cannot|no longer)(?: (?!{_BOUND} )\w+){{0,2}}"
    r"|rather than|instead of|(?:false|untrue|not true|myth|misconception|wrong to \w+) that(?: \w+){0,8}"
    r"|(?:不 (?:是|在|叫|为|等 于|属 于|位 于)|没 有|[并绝而] 非)(?: (?![而超过于后前])\w){0,3}|不|未) $"
)
_HEARSAY = regex.compile(
    r"\b(?:some|many|people|often|commonly|might|may|you)\b.{0,20}\b(?:say|said|think|thought"
    r"|believed?|claim|assume)"
    r"|有人|很多人|许多人|据说|[误以]为|传言"
)
_REBUTTAL = regex.compile(
    r"\b(?:that|this|it|which|they) (?:is|'s|are|was) (?:\w+ )?(?:wrong|incorrect|false"
    r"|untrue|mistaken|a myth"
    r"|not (?:true|correct|right|so|the case))|(?:that|this|it) isn't (?:true|correct|right)"
    r"|(?:这|那|说法|但|其实)并?(?:是错|不对|不正确|不是真|不属实|有误)|并非如此|其实不然"
)
_CORRECTION = regex.compile(r"\b(?:but|actually|in fact|however)\b|其实|实际上|但")
_CONDITIONS = (" if", " unless", " whether", " 如 果", " 若")
_CLAUSE_END = regex.compile(r"[;:!?。]|[,.](?!\d)")


def negated(text: str) -> bool:
    return bool(_NEGATION.search(plain(text)))


def supposes(text: str, span: str) -> bool:
    """Return whether the text names the span only as a condition."""
    before = wording(text).split(wording(span))[:-1]
    return bool(before) and all(part.endswith(_CONDITIONS) for part in before)


def denies(text: str, span: str) -> bool:
    """Return whether the text names the span, and each time only to deny it."""
    words, folded = wording(span), plain(text)
    parts = _CLAUSE_END.split(folded)
    denials = []
    for place, part in enumerate(parts):
        before, found, after = wording(part).partition(words)
        if found:
            following = ",".join(parts[place : place + 3])
            denials.append(
                bool(
                    _DENIED_BEFORE.search(f"{before[-120:]} ")
                    or _DENIED_AFTER.match(f" {after}")
                    or _REBUTTAL.search(following)
                    or (_HEARSAY.search(part) and _CORRECTION.search(following))
                )
            )
    return bool(denials) and all(denials)
