"""Labels, as a judge or a person may write them."""

import unicodedata
from functools import lru_cache

import regex

_DECORATION = " \t\r\n.。!！*`\"'“”「」"


@lru_cache(maxsize=1024)
def plain_label(label: str) -> str:
    """Return the label without differences of letter case, character width or decoration."""
    folded = unicodedata.normalize("NFKC", label).casefold()
    return regex.sub(
        r"[\s_]+|(?<=\p{L})-(?=\p{L})",
        " ",
        folded.lstrip(_DECORATION.replace(".", "")).rstrip(_DECORATION) or folded,
    )
