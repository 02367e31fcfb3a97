"""The text of Word and PowerPoint files.

The libraries open the files and find their parts. Their own `text` leaves out text boxes, content controls,
tracked insertions and groups. So paragraphs and tables are taken from the XML, where both formats name them
alike.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ragtide.datasets.documents.archives import check_archive
from ragtide.datasets.documents.tables import Cells, table_text

_UNSEEN = {"Fallback", "del", "moveFrom", "pPr", "rt"}
"""These hold a second copy for old programs, deleted and moved text, tab stops and phonetic guides."""
_MARKS = {"br": "\n", "cr": "\n", "tab": "\t", "ptab": "\t", "noBreakHyphen": "-"}
_WORD_PARTS = ("diagramData", "footnotes", "endnotes", "header", "footer")
_SLIDE_PARTS = ("diagramData", "notesSlide")


def word_text(path: Path) -> str:
    import docx

    check_archive(path)
    document = docx.Document(str(path))
    # Sections repeat their headers and footers.
    beside = dict.fromkeys(_related(document.part, _WORD_PARTS))
    return "\n\n".join([*_blocks(document.element), *beside])


def slides_text(path: Path) -> str:
    import pptx

    check_archive(path)
    slides = pptx.Presentation(str(path)).slides
    texts = ("\n\n".join([*_blocks(slide.element), *_related(slide.part, _SLIDE_PARTS)]) for slide in slides)
    return "\n\n\n".join(filter(None, texts))


def _related(part: Any, kinds: tuple[str, ...]) -> Iterator[str]:
    from lxml import etree

    for kind in kinds:
        for relation in part.rels.values():
            if relation.reltype.endswith(f"/{kind}") and not relation.is_external:
                parser = etree.XMLParser(resolve_entities=False)
                yield from _blocks(etree.fromstring(relation.target_part.blob, parser))


def _name(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]


def _outermost(element: Any, *names: str) -> Iterator[Any]:
    """Yield the elements of these names under this one, but not those inside them."""
    for child in element:
        if _name(child) in names:
            yield child
        elif _name(child) not in _UNSEEN and child.get("type") != "slidenum":
            yield from _outermost(child, *names)


def _blocks(element: Any) -> Iterator[str]:
    """Yield the text of each paragraph and table. A text box follows the paragraph that holds it."""
    for block in _outermost(element, "p", "tbl"):
        if _name(block) == "tbl":
            texts = [table_text(_rows(block))]
        else:
            pieces = list(_outermost(block, "t", "txbxContent", *_MARKS))
            boxes = [piece for piece in pieces if _name(piece) == "txbxContent"]
            line = "".join(
                _MARKS.get(_name(piece), piece.text or "") for piece in pieces if piece not in boxes
            )
            texts = [line.strip(), *(text for box in boxes for text in _blocks(box))]
        yield from filter(None, texts)


def _rows(table: Any) -> Iterator[Cells]:
    above: Cells = {}
    for row in _outermost(table, "tr"):
        cells: Cells = {}
        at = int(_setting(row, "trPr", "gridBefore") or 0)
        for cell in _outermost(row, "tc"):
            # PowerPoint marks a merged cell by attributes, and Word by its properties.
            if cell.get("vMerge") in ("1", "true") or _setting(cell, "tcPr", "vMerge") in ("", "continue"):
                text = above.get(at, "")
            elif cell.get("hMerge") in ("1", "true"):
                text = cells.get(at - 1, "")
            else:
                text = " ".join(_blocks(cell))
            # Word's tables have at most 63 columns.
            span = min(63, int(_setting(cell, "tcPr", "gridSpan") or 1))
            cells |= dict.fromkeys(range(at, at + span), text)
            at += span
        yield cells
        above = cells


def _setting(element: Any, group: str, name: str) -> str | None:
    """Return the value of one of Word's properties, which may be empty, or None if it is not set."""
    found = element.find(f"{{*}}{group}/{{*}}{name}")
    return None if found is None else str(next(iter(found.attrib.values()), ""))
