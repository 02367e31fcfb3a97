"""Answers that are nothing but a stock refusal."""

import regex

from ragtide.language.words import fold, in_language_of

_SOURCE = r"the (?:provided |given )?(?:documents?|passages?|contexts?|sources?|handbook)"
_STOCK = regex.compile(
    rf"""(?:(?:i'm|i am) sorry |sorry |unfortunately )?(?:but )?(?:"""
    r"i (?:don't|do not) know(?: the answer)?"
    r"|i (?:can't|cannot|am unable to|'m unable to) (?:answer|help with|assist(?: you)? with)"
    r"(?: th(?:at|is)(?: question| request)?)?"
    r"|i (?:don't|do not) have (?:that|this|enough) information(?: to answer(?: th(?:at|is)(?: question)?)?)?"
    rf"|i (?:can't|cannot|couldn't|could not) find (?:that|this|the answer|an answer)(?: in {_SOURCE})?"
    rf"|{_SOURCE} (?:don't|do not|doesn't|does not) (?:say|mention (?:that|this|it)))"
    r"|(?:很?抱歉 ?|对不起 ?|不好意思 ?)?(?:我?不知道|我?无法回答(?:这个问题|该问题|此问题)?"
    r"|我?在?(?:资料|文件|文档)[中里]?(?:没有|并未|未)(?:提到|提及|找到答案|找到相关(?:信息|资讯|内容)))"
)
_PUNCTUATION = regex.compile(r"[\s,.!。]+")


def plainly_declines(answer: str) -> bool:
    """Return whether the whole answer is a stock refusal. Any other wording is for a judge to read."""
    if len(answer) > 120:
        return False
    return bool(_STOCK.fullmatch(_PUNCTUATION.sub(" ", fold(answer).replace("’", "'")).strip()))


def decline(question: str) -> str:
    """Return a refusal in the question's language."""
    return in_language_of(
        question, "I could not find the answer in the documents.", "抱歉，我在資料中沒有找到答案。"
    )
