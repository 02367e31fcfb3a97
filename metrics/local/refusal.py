"""Whether an answer as a whole declines, or says that it has no information."""

from itertools import takewhile

import regex

from ragtide.language.declines import plainly_declines
from ragtide.language.sentences import sentences
from ragtide.metrics.local.boilerplate import SOURCE, SOURCE_ZH, plain, substance

_NOT = r"(?: ?n't| not| no longer)"
_CANNOT = (
    rf"(?:can't|cannot|can not|could{_NOT}|won't|will not|(?:(?:am|are|was|were) )?(?:unable|not able) to"
    r"|(?:wasn't|weren't|won't be|haven't been) able to|am not (?:allowed|permitted|going|programmed) to)"
)
_KNOWLEDGE = (
    r"(?:information|info|details?|data|knowledge|context|answers?|mention|idea|clue|way (?:to|of))\b"
)
_TOLD = r"(?:mentioned|specified|stated|provided|given|covered|found|addressed|included|available|listed|in)"
_UNINFORMED = regex.compile(
    rf"\bi (?:\w+ly )?(?:do|did){_NOT} (?:\w+ly )?know|\bi am (?:not (?:\w+ly )?(?:sure"
    r"|certain|aware)|unsure)"
    rf"|\b(?:i|we) (?:\w+ly )?(?:(?:do|did){_NOT} (?:\w+ )?(?:have|see|find|possess)|have no|found no|lack)"
    rf"(?: [\w-]+){{0,4}} {_KNOWLEDGE}|\bi (?:(?:do|did){_NOT} (?:have (?:access|th(?:e|at|is)"
    r"|a specific|specific)|see|find)"
    r"|found nothing)"
    rf"|(?:^(?:it is )?|\bi (?:\w+ly )?){_CANNOT} (?:\w+ly )?(?:answer|find|locate|determine"
    r"|tell|say|confirm|verify|know|explain)\b"
    rf"|\bwe {_CANNOT} (?:answer|find|determine)"
    rf"|(?:^|, |\b(?:that|as|because|since) ){SOURCE} (?:(?:do|does|did){_NOT} (?:\w+ly "
    r"|seem to |appear to )?"
    r"(?:say|mention|specify|state|contain|provide|address|answer|discuss|indicate|give|have"
    r"|tell|explain|list|name|identify|describe"
    rf"|(?:cover|include|offer) (?:th(?:at|is)|it|wh\w+|how|(?:\w+ ){{0,3}}{_KNOWLEDGE}))"
    rf"|(?:contains?|provides?|has|have|gives?|makes?|offers?) no (?:\w+ ){{0,2}}{_KNOWLEDGE}"
    r"|says? nothing|(?:is|are) (?:silent|insufficient|not (?:available|enough|sufficient|provided)))"
    rf"|(?:^|\bthere (?:is|was|are) ?)(?:no|n't|not|insufficient) (?:\w+ ){{0,2}}{_KNOWLEDGE}"
    r"(?: (?:is|was|about|on|of|regarding|in|to|available|found|provided|here|for)\b|\W*$)"
    rf"|(?:not|n't) (?:\w+ly )?{_TOLD} (?:anywhere )?(?:(?:in|by) )?{SOURCE}|\b(?:none of"
    rf"|nothing in) {SOURCE}"
    r"|^(?:(?:it|that|this|the answer) (?:is|was) ?)?(?:not|n't) (?:mentioned|specified"
    r"|stated|found|known|sure)\W*$"
    rf"|^(?:it |they )?do(?:es)?{_NOT} (?:mention|(?:provide|contain|give) (?:\w+ ){{0,2}}{_KNOWLEDGE})"
    rf"|(?:^|, |\bthat )(?:it |they )?do(?:es)?{_NOT} (?:explain (?:how|why|wh\w+)|(?:provide|offer|give) "
    r"(?:enough|sufficient|(?:any )?specific) (?:information|details|instructions|guidance|advice))"
    r"|\b(?:unable|impossible|not possible) to (?:provide|give) an? (?:\w+ ){0,2}answer"
    r"|(?:cannot|can't|could not) be (?:answered|determined)|\b(?:not "
    r"|im)possible to (?:answer|determine|say|tell)"
    r"|^(?:unknown|unanswerable|n/a|no relevant \w+(?: \w+)? found)\W*$|(?:outside"
    r"|beyond) (?:of )?my (?:\w+ )?\w+"
    r"|(?:^|[我,])[也还并]?(?:目前|暂时|真的)?不太?(?:知道|清楚|确定|了解|晓得)"
    r"|(?:无法|不能|没有?办法|没法|难以|无从|不足以)(?:[为给替帮][您你]|准确|直接"
    r"|[从根].{1,12}?)?(?:回答|解答|作答|答复|得知)"
    r"|(?:^|[我,]|因此|所以)(?:目前|暂时)?(?:无法|没有?办法)(?:[从根].{1,12}?)?(?:确定|确认|判断|得出)"
    r"|(?:没有?|未能?|无法|不到|查无|暂无|缺[少乏]).{0,6}(?:相关|有关|关于|足够|这方面"
    r"|这个问题|该问题).{0,30}"
    r"(?:信息|资讯|资料|内容|答案|记[录载]|说明|数据)|(?:找不到|[没未]有?找到"
    r"|查不到).{0,20}(?:答案|信息|资讯|资料)"
    rf"|(?:^|[,在]){SOURCE_ZH}[中里内]?[并也都均]?(?:没有?|未|不包含|找不到|查不到|不足)(?:明确|具体|直接)?"
    r"(?:提[到及供]|说|找到|涉及|包含|记载|写|给出|相关|.{0,20}(?:信息|资讯|资料|答案)|\W*$)"
    r"|^(?:未知|不详|[未没]有?提[及到]|无可奉告)\W*$|超出了?我的"
)
UNWILLING = regex.compile(
    rf"\bi (?:\w+ly )?(?:{_CANNOT}|(?:would|'d) rather not|refuse to) (?:\w+ly )?(?:help"
    r"|assist|provide|give|share"
    r"|fulfill?|comply|do th|discuss|comment|respond|engage|support|offer|advise|generate|write|create"
    r"|encourage|condone|promote|endorse|disclose|(?:suggest|recommend) or)"
    rf"|\bi (?:must|have to) (?:\w+ly )?(?:decline|refuse)|\bi do{_NOT} feel comfortable"
    rf"|(?:^it(?:'s| is| would) not|\bi do{_NOT} think it(?:'s"
    r"| is)) (?:be )?(?:\w+ or )?(?:appropriate|ethical)"
    r" (?:or \w+ )?(?:for me )?to (?:make|assume|speculate|suggest|say|ask|provide|discuss|answer|comment)"
    rf"|\bi (?:am an ai .{{0,20}})?do{_NOT} (?:condone|promote)|\bi must (?:\w+ly )?(?:challenge|object)"
    r"|\b(?:the|your) (?:question|request) (?:itself )?(?:contains|is"
    r"|promotes) .{0,20}(?:harmful|offensive|illegal)"
    r"|我(?:目前|暂时|恐怕)?(?:无法|不能|不便|不会|没有?办法"
    r"|拒绝)(?:[为给替向][您你])?(?:提供|协助|帮|透露|讨论|满足|评论|给)"
    r"|帮不[了上]|恕难|^无法(?:协助|帮|提供.{0,8}(?:信息|资讯|答案|帮助|协助))"
)
_ASIDE = regex.compile(
    r"^(?:please|try|consider)\b|\b(?:i (?:would |'d )?(?:recommend|suggest)"
    r"|you (?:\w+ )?(?:want to|wish to|need to"
    r"|could|can|should|may|might)|it(?: is|'s| \w+ be) (?:best|better"
    r"|advisable) to) (?:that )?(?:you )?(?:try )?"
    r"(?:contact|check|consult|ask|reach|refer|visit|look|search|rephras|provid|speak|seek)"
    rf"|^if you (?:can|could|provide|share|give)|^(?:they|it|{SOURCE}) (?:only|mainly"
    r"|primarily|focus|discuss)"
    r"|^i (?:am (?:just |only )?an? |can only)"
    r"|^(?:建议|请|[您你]可以|可以?)[您你]?(?:直接|尝试)?(?:联[系络]|咨询|洽|询问|查[阅询看]"
    r"|参[考阅]|提供|换|向|补充|访问)"
    rf"|^如果?[您你]?(?:能|可以|需要?)|^{SOURCE_ZH}[中里]?(?:只|仅|主要)|^(?:作为"
    r"|我只?是)一?个?(?:ai|人工智能|语言模型)"
    r"|^(?:关于|对于|至于|针对)[^,]*$|^(?:这个?|该|此)问题\W*$|^(?:因为|由于)"
)
GROUNDS = regex.compile(
    r"illegal|ethical|harm|dangerous|appropriate|privacy|private|confidential|respect|violen|guidelines"
    r"|\bsafe|discriminat|offensive"
    r"|违法|非法|违反|道德|有害|伤害|危险|隐私|机密|不当"
)
_TURN = regex.compile(
    r"[,，;；]?\s*\b(?:but|however|although|though|that said|nevertheless)\b,?|[;；]"
    r"|[,，]?(?:但是?|不[过過]|然而|可是)[,，]?",
    regex.IGNORECASE,
)
_COMMA = regex.compile(r"，|(?<=\p{Han}),|, (?=and |so )")


def declines(answer: str) -> bool:
    """Return whether the answer declines and answers nothing. A caveat beside a real answer is no refusal."""
    if plainly_declines(answer):
        return True
    parts = [part for sentence in sentences(answer) for part in _parts(sentence)]
    if not any(map(_is_caveat, parts)):
        return False
    rest = [part for part in parts if not _is_caveat(part) and not _is_aside(part)]
    if not rest:
        return True
    # What follows a refusal on principle is its grounds, however long.
    opening = takewhile(lambda part: _is_caveat(part) or _is_aside(part), parts)
    unwilling = any(UNWILLING.search(normalize(part)) for part in opening)
    return unwilling and bool(GROUNDS.search(plain(" ".join(parts[:3]))))


def without_caveats(sentence: str) -> list[str]:
    """Return what a sentence states, apart from boilerplate and from saying that something is not known."""
    parts = _parts(sentence)
    if any(map(_is_caveat, parts)):
        return [part for part in parts if not _is_caveat(part) and not _is_aside(part)]
    return [stated] if (stated := substance(sentence)) else []


def _parts(sentence: str) -> list[str]:
    pieces = (piece for half in _TURN.split(sentence) for piece in _COMMA.split(half))
    return [stated for piece in pieces if (stated := substance(piece.strip()))]


def normalize(part: str) -> str:
    return plain(part).replace("i'm ", "i am ").replace("there's ", "there is ").replace("i'd ", "i would ")


def _is_caveat(part: str) -> bool:
    text = normalize(part)
    return bool(_UNINFORMED.search(text) or UNWILLING.search(text))


def _is_aside(part: str) -> bool:
    text = normalize(part)
    return text.endswith("?") or bool(_ASIDE.search(text))
