"""Wording that states nothing about the world: greetings, sign-offs, and pointers to the sources."""

import regex

from ragtide.language.words import fold

SOURCE = (
    r"(?:(?:the|these|those|this|my|our|your|any of the) )?"
    r"(?:(?:provided|given|available|retrieved|supplied|above|attached|current|reference|three"
    r"|first|second|third|last) )*"
    r"(?:(?:documents?|documentation|docs|passages?|contexts?|sources?|texts?|handbook|manual"
    r"|articles?|excerpts?"
    r"|materials?|information|knowledge base|search results?)\b(?: \d+(?:(?:,| and|, and| &) \d+)*)?)"
    r"(?: (?:that )?(?:you(?:'ve| have)? )?(?:provided|given|gave me|shared|above"
    r"|available(?: to me)?|I have))?"
)
SOURCE_ZH = (
    r"(?:[您你]?所?(?:提供|给[定出]?|给我|检索到|现有|已有|已知|目前|上述|以上|这些|这份|参考|相关|该)的?)*"
    r"(?:资料库?|文件|文档|上下文|段落|材料|手册|知识库|文本|文章|原文|内容|信息|资讯|[搜检]索结果|文(?=中))"
)

_BOILERPLATE = regex.compile(
    r"(?:hello|hi|hey|greetings|dear|good (?:morning|afternoon|evening|day))(?: there| again"
    r"| all| customer)?"
    r"|sure(?: thing)?|certainly|of course|ok(?:ay)?|absolutely|well|no problem|you're welcome|welcome|cheers"
    r"|(?:best|kind|warm) (?:regards|wishes)|regards|sincerely|(?:good)?bye|take care|enjoy"
    r"|(?:good|best of) luck.{0,40}"
    r"|(?:many )?thank(?:s| you)(?: (?:so|very) much| a lot| again)?(?: for .{0,60})?"
    r"|(?:that's |that is |what )?(?:an? )?(?:great|good|excellent|interesting) question"
    r"|(?:i )?hope (?:th(?:at|is)|it|you)\b.{0,60}|have a (?:nice|great|good|wonderful|lovely) \w+"
    r"|(?:i'm |i am |i'd be |i would be |i'll be )?(?:always )?(?:happy|glad|here) (?:to"
    r"|i could) (?:help|assist).{0,40}"
    r"|i can help(?: you)?(?: with that)?|let me (?:explain|check|help).{0,20}"
    r"|(?:and |or )?(?:please |just )?(?:let (?:me|us) know|(?:feel free|(?:don't|do not) hesitate) to "
    r"(?:ask|reach out|let (?:me|us) know|contact (?:me|us)))(?:\D{0,90})|just ask"
    r"|(?:if|should) you (?:have|need) (?:any|more|further|other|anything)\D{0,50}"
    r"|(?:i'm |i am )?(?:so |very |really )?(?:sorry|afraid)(?: about that| for .{0,30})?"
    r"|i apologi[sz]e(?: for .{0,30})?"
    r"|(?:my )?apologies|unfortunately|hmm+|as an ai(?: language model| assistant)?"
    r"|[您你]们?好[呀啊]?|嗨|哈[喽啰]|早安|(?:早上|上午|下午|晚上)好|好的?|当然|没问题|不客气|再见|亲|很遗憾"
    r"|(?:非常|十分|很|真的?)?(?:抱歉|对不起|不好意思)|(?:非常)?(?:谢谢|感谢).{0,12}"
    r"|(?:这是一?个)?很?好的?问题"
    r"|希望.{0,16}(?:帮助|帮到[您你]|帮得?上忙?|有用|解答.{0,6})|祝[您你好].{0,10}|很(?:高兴|乐意).{0,12}"
    r"|(?:如果?|若)[您你]?还?(?:有|需要?).{0,10}(?:问题|疑问|需要|帮助|协助).{0,16}"
    r"|(?:欢迎|请)?(?:随时|再次?|继续)(?:告诉我|问我|提问|询问|咨询|联[系络]我们?"
    r"|[与和]我们?联[系络])|请告诉我"
)
_ANNOUNCEMENT = regex.compile(
    r"(?:here(?:'s| is| are)|below (?:is|are)|the following (?:is|are))\b.*:|(?:以下|下面)是.*:"
    r"|.*(?:as follows|the following(?: \w+)?|these steps|如下|以下几?\w{0,4}):|(?:step"
    r"|passage) \d+[.:]?|answer:|here(?:'s| is| are) (?:an?|my|the) (?:\w+ )?(?:answers?|response)\b"
    r'(?: to (?:the|your) question(?: "[^"]*")?)?\W*'
)
_POINTER = regex.compile(
    rf"""(?:\b(?:based (?:solely )?on|according to|as (?:\w+ )?in) {SOURCE}(?: in {SOURCE})?\s*[,:]?"""
    rf"|\((?:see |from |sources?: )?{SOURCE}(?:, {SOURCE})*\)"
    rf"|^{SOURCE} (?:also )?(?:states?|says?|mentions?|suggests?|notes?|explains?|indicates?)(?: that|:|,)"
    r"|\b(?:in |from )?(?:passage|document|source)s? \d+(?:(?:,| and|, and) \d+)*\b[:,]?|^\(?\d{1,2}\)"
    r"|^(?:in summary|in conclusion|in short|overall|therefore|additionally|however|also|finally|so),"
    r"|^(?:step \d+|answer|note)[.:]|^the (?:correct )?answer is:?|\*\*"
    r'|\bthe answer to (?:the|your) (?:\w+ )?question(?: "[^"]*")? is(?: that\b|:)?'
    r"|^(?:根[据據]|依[据據照]?)[您你]?所?(?:提供|[给給]定|上述|以上|[参參]考|[现現]有)?的?"
    r"(?:[资資][料讯訊]|文[件档檔本章]|上下文|信息|手[册冊]|[内內]容|材料)(?:[显顯]示"
    r"|可知)?[，,：:]?|^答案?[是：:])\s*",
    regex.IGNORECASE,
)
_PHRASE = regex.compile(r"[^,，!！;；—~]+[,，!！;；—~]*")
_EDGE = regex.compile(r"^[^\p{L}\p{N}]+|[^\p{L}\p{N}]+$")


def plain(text: str) -> str:
    """Return the text in the spelling that this package's patterns expect."""
    return " ".join(fold(text).replace("’", "'").split())


def substance(sentence: str) -> str:
    """Return the sentence without boilerplate and pointers to the sources. The result may be empty."""
    phrases = _PHRASE.findall(_POINTER.sub("", sentence))
    kept = [place for place, phrase in enumerate(phrases) if not _is_boilerplate(phrase)]
    stated = "".join(phrases[kept[0] : kept[-1] + 1]).strip(" ,，") if kept else ""
    return "" if _ANNOUNCEMENT.fullmatch(plain(stated)) else stated


def _is_boilerplate(phrase: str) -> bool:
    words = _EDGE.sub("", plain(phrase))
    return not words or bool(_BOILERPLATE.fullmatch(words))
