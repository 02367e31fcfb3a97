"""Words for matching one text against another."""

import unicodedata
from functools import cache, lru_cache

import opencc
import regex
import Stemmer

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
"""These scripts have no spaces, so each character counts as a word. Use this in a character class."""

INVISIBLE = regex.compile(r"(?V1)[\p{DI}--[\u200c\u200d\p{Variation_Selector}]]")
"""Soft hyphens, zero-width spaces and the like. Joiners and variation selectors are a part of spelling."""

_RUN = regex.compile(rf"(?V1)([{UNSPACED}]+)|(\d+(?:[.,]\d+)*|[[\p{{L}}\p{{M}}]--[{UNSPACED}]]+)")
_HAN = regex.compile(r"\p{Han}")
_KANA = regex.compile(r"[\p{Hiragana}\p{Katakana}]")
_WORD = regex.compile(rf"(?V1)[{UNSPACED}]|[\w--[{UNSPACED}]]+")
_THOUSANDS = regex.compile(r"(?<=\d),(?=\d{3}(?!\d))")

_STOP_WORDS = frozenset(
    """a about am an and any are as at be been being but by can could did do does for from had has have he her
    his how i if in into is it its many me much my of on or our s she should so t than that the their them
    then there these they this those to us was we were what when where which who whom whose why will with
    would you your""".split()  # noqa: SIM905
)
_STOP_HAN = regex.compile(
    "为什么|什么|怎么样|怎么|怎样|如何|多少|哪一|哪些|哪个|哪里|请问|是否|[的吗呢吧哪谁]"
)


@cache
def _converter() -> opencc.OpenCC:
    return opencc.OpenCC("t2s")


@lru_cache(maxsize=100_000)
def _stem(word: str) -> str:
    # A stemmer keeps state, so threads cannot share one.
    return str(Stemmer.Stemmer("english", 0).stemWord(_THOUSANDS.sub("", word)))


def simplified(text: str) -> str:
    """Return the text with Traditional Chinese characters turned into Simplified ones."""
    # OpenCC reads C strings, and would drop all that follows a NUL.
    return str(_converter().convert(text.replace("\0", " "))) if _HAN.search(text) else text


@cache
def simplifications() -> dict[str, str]:
    """Return the Simplified form of each common Traditional character that has a different one."""
    characters = list(map(chr, range(0x4E00, 0xA000)))
    pairs = zip(characters, simplified(" ".join(characters)).split(), strict=True)
    return {character: simple for character, simple in pairs if simple != character}


def fold(text: str) -> str:
    """Return the text in one letter case, character width and Chinese script, without invisible marks."""
    return simplified(unicodedata.normalize("NFKC", INVISIBLE.sub("", text)).casefold())


def terms(text: str) -> list[str]:
    """Return the content words: stems in spaced scripts, characters and their pairs in unspaced ones."""
    found: list[str] = []
    for run, word in _RUN.findall(_STOP_HAN.sub(" ", fold(text))):
        if run:
            found += run
            found += (run[i : i + 2] for i in range(len(run) - 1))
        elif word not in _STOP_WORDS:
            found.append(_stem(word))
    return found


def length(text: str) -> int:
    """Return the length in words, counting two Chinese characters as one word."""
    return len(_WORD.findall(text)) - len(_HAN.findall(text)) // 2


def is_chinese(text: str) -> bool:
    """Return whether Chinese characters are at least a third of the words."""
    return 3 * len(_HAN.findall(text)) >= max(1, len(_WORD.findall(text)))


def language_tag(text: str) -> str:
    """Return a page's `lang` value, by which a browser picks the right shapes for Chinese characters."""
    if _KANA.search(text):
        return "ja"
    return "" if not _HAN.search(text) else "zh-Hans" if simplified(text) == text else "zh-Hant"


def in_language_of(text: str, english: str, traditional: str) -> str:
    """Return the wording that suits a reader of `text`: English, Traditional or Simplified Chinese."""
    # One Chinese term does not make an English question Chinese, and kana make it Japanese.
    if 2 * len(_HAN.findall(text)) < max(1, len(_WORD.findall(text))) or _KANA.search(text):
        return english
    return simplified(traditional) if simplified(text) == text else traditional
