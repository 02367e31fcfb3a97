"""The text of plain files, web pages and PDFs."""

import threading
from pathlib import Path
from typing import Any

import regex

from ragtide.errors import BadInput
from ragtide.language.encoding import read_text
from ragtide.language.sentences import unwrapped

_PDFIUM = threading.Lock()
"""PDFium crashes when two threads use it at once."""
# PDFium puts U+0002 for a hyphen at the end of a line.
_BROKEN_WORD = regex.compile(r"(?<=(\w{0,40}))\x02(?=(\w{0,40}))")
_COMPOUND = regex.compile(r"\b(\w++)-(?=(\w+))")
_DEPTH = 256
"""inscriptis recurses, so the tags of a page are kept to this depth."""


def plain_text(path: Path) -> str:
    return unwrapped(read_text(path).replace("\r\n", "\n"))


def html_text(path: Path) -> str:
    from inscriptis.html_engine import Inscriptis
    from lxml import html

    parser = html.HTMLParser(huge_tree=True, encoding="utf-8")
    tree = html.document_fromstring(read_text(path).strip().encode(), parser)
    # At a fatal error, libxml2 drops the rest of the page and raises nothing.
    if fatal := parser.error_log.filter_from_fatals():
        raise BadInput(f"it cannot be read past line {fatal[0].line}. Close the tags that are left open.")
    _flatten(tree)
    return "\n".join(line.strip() for line in Inscriptis(tree).get_text().splitlines())


def _flatten(tree: Any) -> None:
    """Remove the tags that nest deeper than `_DEPTH`, as unclosed ones do, and keep their text."""
    from lxml import etree, html

    level = [tree]
    for _ in range(_DEPTH):
        level = [child for element in level for child in element]
    for element in [inner for top in level for inner in top.iter() if len(inner)]:
        if element.tag in html.defs.block_tags:
            element.text, element.tail = f" {element.text or ''}", f" {element.tail or ''}"
        element.tag = "too-deep"
    etree.strip_tags(tree, "too-deep")


def pdf_text(path: Path) -> str:
    import pypdfium2

    content = path.read_bytes()
    try:
        with _PDFIUM, pypdfium2.PdfDocument(content) as pdf:
            text = "\n\n".join(page.get_textpage().get_text_bounded() for page in pdf)
    except pypdfium2.PdfiumError as error:
        if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD:
            raise BadInput("it is encrypted. Save it without a password.") from error
        raise
    # A word keeps its hyphen if the document also has it with one inside a line.
    compounds = set(_COMPOUND.findall(text.lower()))
    joined = _BROKEN_WORD.sub(lambda at: "-" if (at[1].lower(), at[2].lower()) in compounds else "", text)
    return unwrapped(joined.replace("\r\n", "\n"))
