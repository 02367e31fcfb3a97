"""The name by which a person knows a document."""

import re

from ragtide.records import Document

_LONGEST, _SEARCHED = 120, 2000
_FRONT_MATTER = re.compile(r"\A---\r?\n.*?\n---\r?\n", re.S)
_HEADING = re.compile(r"^#{1,6}[ \t]+(\S.*)", re.M)


def title_of(document: Document) -> str | None:
    """Return the document's own title, or else its first heading, or None.

    Where headings have no marks, as in Word, HTML and PDF, a short first line that is no sentence is one.
    """
    if document.title:
        return document.title[:_LONGEST]
    start = _FRONT_MATTER.sub("", document.text[:_SEARCHED]).strip()
    # A comment in a block of code is no heading.
    if heading := _HEADING.search(start.partition("```")[0]):
        return heading[1].strip().removesuffix(" #")[:_LONGEST]
    first, _, rest = (part.strip() for part in start.partition("\n"))
    is_heading = (
        rest and len(first) <= _LONGEST and first[-1] not in ".。,，;；:：" and not {"|", "`"} & set(first)
    )
    return first if is_heading else None
